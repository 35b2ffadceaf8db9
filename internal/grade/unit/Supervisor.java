import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.source.util.*;
import java.io.*;
import java.lang.foreign.*;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.*;
import javax.tools.*;

/**
 * Compiles a submission with a teacher's JUnit tests, runs them in child processes, and prints the report. suite.go describes its
 * input. No code of the submission or of the harness runs in this process.
 */
public final class Supervisor {
    static final int PR_SET_DUMPABLE = 4, MAX_EVENT = 1 << 16, MAX_ERRORS = 10;
    /** The least CPU time for starting JUnit, or for what a class does between its tests. */
    static final double LOAD_SECONDS = 15;
    /** What a child's heap must leave of the job's memory, since the whole job ends if that runs out. */
    static final long SPARE_MEMORY = 448L << 20;
    static final Path WORK = Path.of("work").toAbsolutePath(), CLASSES = Path.of("classes").toAbsolutePath();
    static final Path CHILD = Path.of("runner/Child.java").toAbsolutePath();

    static boolean listing;
    static double defaultTimeout;
    static long memory;
    static String classPath;

    public static void main(String[] arguments) throws Throwable {
        forbidTracing();
        listing = arguments[0].equals("list");
        defaultTimeout = Double.parseDouble(arguments[1]);
        memory = Long.parseLong(arguments[2]);
        Files.createDirectories(WORK);
        Files.createDirectories(CLASSES);
        Plan open = new Plan(Files.readString(Path.of("plan")));
        classPath = classPath(open);
        Build build = new Build();
        List<Path> submitted = new ArrayList<>(find(WORK, ".java"));
        submitted.removeAll(open.files);
        String errors = build.compileOpen(open.sources(), submitted);
        if (!errors.isEmpty()) {
            System.out.println("{\"compile_error\":" + quote(errors) + "}");
            return;
        }
        new Phase(open, build, false).run();

        Plan hidden = new Plan(new String(System.in.readAllBytes(), UTF_8));
        Phase phase = new Phase(hidden, build, true);
        if (!(errors = build.compileHidden(hidden.sources())).isEmpty()) {
            phase.failScope("", "RTE", "the hidden tests do not compile: " + errors, 0, 0);
        } else {
            phase.run();
        }
    }

    /** Other processes of the job can then neither trace this one nor open its streams. */
    static void forbidTracing() throws Throwable {
        Linker linker = Linker.nativeLinker();
        var signature = FunctionDescriptor.of(ValueLayout.JAVA_INT, ValueLayout.JAVA_INT, ValueLayout.JAVA_LONG);
        if ((int) linker.downcallHandle(linker.defaultLookup().find("prctl").orElseThrow(), signature).invokeExact(PR_SET_DUMPABLE, 0L) != 0) {
            throw new IOException("the supervisor cannot protect itself from tracing");
        }
    }

    /** Libraries come first, so that no class can stand in for one of theirs. */
    static String classPath(Plan open) throws IOException {
        List<String> entries = new ArrayList<>();
        for (Path jar : find(Path.of("/usr/share/java"), ".jar")) {
            String wanted = "(junit-jupiter-(api|engine|params)|junit-platform-(commons|engine|launcher)|junit-vintage-engine|junit4"
                + "|hamcrest|opentest4j|apiguardian-api|univocity-parsers)\\.jar";
            if (jar.getFileName().toString().matches(wanted)) {
                entries.add(jar.toString());
            }
        }
        open.files.stream().map(Path::toString).filter(name -> name.endsWith(".jar")).forEach(entries::add);
        entries.add(CLASSES.toString());
        return String.join(":", entries);
    }

    static List<Path> find(Path folder, String extension) throws IOException {
        try (var all = Files.walk(folder)) {
            return all.filter(path -> path.toString().endsWith(extension) && Files.isRegularFile(path)).sorted().toList();
        }
    }

    static String decode(String field) {
        return new String(Base64.getDecoder().decode(field), UTF_8);
    }

    static String quote(String text) {
        StringBuilder json = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            json.append(c < ' ' || c > '~' || c == '"' || c == '\\' ? "\\u" + HexFormat.of().toHexDigits(c) : String.valueOf(c));
        }
        return json.append('"').toString();
    }

    record Test(String id, String name, double timeout, double weight) {}

    /** The open or the hidden part of the tests. Reading it writes its hidden files. */
    static final class Plan {
        final List<Path> files = new ArrayList<>();
        final Map<String, Test> tests = new LinkedHashMap<>();

        Plan(String text) throws IOException {
            for (String line : text.lines().toList()) {
                String[] fields = line.split("\t", -1);
                String key = decode(fields[1]);
                if (fields[0].equals("test")) {
                    tests.put(key, new Test(key, decode(fields[2]), Double.parseDouble(decode(fields[3])), 0));
                } else if (fields[0].equals("harness")) {
                    files.add(WORK.resolve(key));
                } else if (fields[0].equals("file")) {
                    Path file = WORK.resolve(key);
                    Files.createDirectories(file.getParent());
                    Files.deleteIfExists(file); // It could be a link to this process's standard output.
                    files.add(Files.write(file, Base64.getDecoder().decode(fields[2]), StandardOpenOption.CREATE_NEW));
                }
            }
        }

        List<Path> sources() {
            return files.stream().filter(file -> file.toString().endsWith(".java") && !file.endsWith("module-info.java")).toList();
        }
    }

    /** Compiles sources, and remembers whose each top-level class is. */
    static final class Build {
        final JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        final StandardJavaFileManager manager = compiler.getStandardFileManager(null, Locale.ROOT, UTF_8);
        final Map<String, Path> origins = new TreeMap<>();
        final Set<Path> harness = new HashSet<>(), hidden = new HashSet<>();
        /** The files that had errors in the last compilation. */
        final Set<Path> faulty = new TreeSet<>();

        /** Leaves out submitted files that do not compile, if the tests can do without them. Otherwise it returns the errors. */
        String compileOpen(List<Path> tests, List<Path> submitted) throws IOException {
            harness.addAll(tests);
            List<Path> sources = new ArrayList<>(tests);
            sources.add(CHILD);
            sources.addAll(submitted);
            Set<String> ignored = new TreeSet<>();
            String first = compile(sources);
            for (String errors = first; !errors.isEmpty(); errors = compile(sources)) {
                faulty.retainAll(submitted);
                if (!sources.removeAll(faulty)) {
                    return first;
                }
                faulty.forEach(file -> ignored.add(WORK.relativize(file).toString()));
            }
            if (!ignored.isEmpty()) {
                System.out.println("{\"notice\":" + quote("ignored " + String.join(", ", ignored) + " (it does not compile)") + "}");
            }
            return "";
        }

        String compileHidden(List<Path> tests) throws IOException {
            harness.addAll(tests);
            hidden.addAll(tests);
            return tests.isEmpty() ? "" : compile(tests);
        }

        /** Returns the errors, those in the submission first. They quote no line of any source. */
        String compile(List<Path> sources) throws IOException {
            var diagnostics = new DiagnosticCollector<JavaFileObject>();
            // Without a processor path, the compiler would run any plugin that it found on the class path.
            var options = List.of("-proc:none", "-processorpath", "/nonexistent", "-sourcepath", "", "-g", "-parameters", "-nowarn", "-cp", classPath,
                "-d", CLASSES.toString());
            JavacTask task = (JavacTask) compiler.getTask(
                Writer.nullWriter(), manager, diagnostics, options, null, manager.getJavaFileObjectsFromPaths(sources));
            task.addTaskListener(new TaskListener() {
                @Override
                public void finished(TaskEvent event) {
                    if (event.getKind() == TaskEvent.Kind.ANALYZE && event.getTypeElement() != null) {
                        origins.put(event.getTypeElement().getQualifiedName().toString(), manager.asPath(event.getSourceFile()));
                    }
                }
            });
            boolean compiled = task.call();
            faulty.clear();
            List<String> own = new ArrayList<>(), others = new ArrayList<>();
            for (var found : diagnostics.getDiagnostics()) {
                if (found.getKind() == Diagnostic.Kind.ERROR) {
                    Path file = found.getSource() == null ? CHILD : manager.asPath(found.getSource());
                    faulty.add(file);
                    (harness.contains(file) ? others : own)
                        .add(WORK.relativize(file) + ":" + found.getLineNumber() + ": error: " + found.getMessage(Locale.ROOT) + "\n");
                }
            }
            own.addAll(others);
            return compiled ? "" : own.isEmpty() ? "error: the compiler failed\n" : String.join("", own.subList(0, Math.min(own.size(), MAX_ERRORS)));
        }
    }

    /** Measures a process's CPU time, and its time by the clock less the time that its threads waited for a processor. */
    static final class Stopwatch {
        final Process process;
        final double limit, cpuBefore, wallBefore;
        double cpu, waited;

        Stopwatch(Process process, double limit) {
            this.process = process;
            this.limit = limit;
            read();
            cpuBefore = cpu;
            wallBefore = System.nanoTime() / 1e9 - waited;
        }

        void read() {
            process.info().totalCpuDuration().ifPresent(total -> cpu = total.toNanos() / 1e9);
            double sum = 0;
            for (File thread : Objects.requireNonNullElse(new File("/proc/" + process.pid() + "/task").listFiles(), new File[0])) {
                try (var in = new FileInputStream(new File(thread, "schedstat"))) {
                    sum += Long.parseLong(new String(in.readAllBytes(), UTF_8).split(" ")[1]) / 1e9;
                } catch (IOException gone) {
                    // The thread has ended, or this is gVisor, which has no such file.
                }
            }
            waited = Math.max(waited, sum);
        }

        double cpu() {
            return cpu - cpuBefore;
        }

        double wall() {
            return Math.max(System.nanoTime() / 1e9 - waited - wallBefore, cpu());
        }

        /** Says which limit has been passed, if any. */
        String excess() {
            read();
            return cpu() > limit ? passed("CPU", limit) : wall() > 3 * limit + 1 ? passed("wall", 3 * limit + 1) : "";
        }

        static String passed(String clock, double limit) {
            return "it passed its " + clock + " time limit of " + String.valueOf(limit).replaceAll("\\.0$", "") + "s";
        }
    }

    /** Runs the open or the hidden tests. One child runs tests until one kills it, and the next child takes the rest. */
    static final class Phase {
        static final List<String> END_OF_EVENTS = List.of("end of events");

        final Map<String, Test> remaining;
        final Build build;
        final boolean hidden;
        /** The test that is running, if any, and otherwise what the ids in the running container start with. */
        Test current;
        String scope;
        Stopwatch watch;
        boolean done;

        Phase(Plan plan, Build build, boolean hidden) {
            this.remaining = plan.tests;
            this.build = build;
            this.hidden = hidden;
        }

        void run() throws Exception {
            if (listing) {
                runChild();
            }
            for (int before = -1; !done && !remaining.isEmpty() && remaining.size() != before; ) {
                before = remaining.size();
                runChild();
            }
            if (!listing) {
                failScope("", "RTE", "the test was not run", 0, 0);
            }
        }

        void record(Test test, String verdict, String message, double cpu, double wall) {
            remaining.remove(test.id);
            StringBuilder line = new StringBuilder("{\"name\":").append(quote(test.name)).append(",\"verdict\":").append(quote(verdict));
            line.append(",\"message\":").append(quote(message));
            line.append(",\"usage\":{\"cpu_ms\":").append(Math.round(cpu * 1000)).append(",\"wall_ms\":").append(Math.round(wall * 1000)).append('}');
            if (listing) {
                line.append(",\"id\":").append(quote(test.id)).append(",\"weight\":").append(test.weight);
                line.append(",\"timeout\":").append(test.timeout).append(",\"hidden\":").append(hidden);
            }
            System.out.println(line.append('}'));
        }

        void failScope(String scope, String verdict, String message, double cpu, double wall) {
            if (listing) {
                record(new Test(scope, scope.isEmpty() ? "the harness" : scope, 0, 0), verdict, message, cpu, wall);
            }
            for (Test test : List.copyOf(remaining.values())) {
                if ((test.id + "/").startsWith(scope)) {
                    record(test, verdict, message, cpu, wall);
                }
            }
        }

        Process startChild(String token) throws IOException {
            Process child = new ProcessBuilder(
                    System.getProperty("java.home") + "/bin/java", "-ea", "-Xmx" + Math.max(memory - SPARE_MEMORY, memory / 4) / 1024 + "k", "-Xss16m",
                    "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", classPath, "sandtrail.Child")
                .directory(WORK.toFile()).redirectError(ProcessBuilder.Redirect.DISCARD).start();
            try (PrintStream input = new PrintStream(child.getOutputStream(), false, UTF_8)) {
                input.println("token\t" + token + "\nroot\t" + CLASSES + (hidden ? "\nhidden phase\tyes" : ""));
                build.origins.forEach((name, file) -> {
                    if (!file.equals(CHILD)) {
                        input.println((build.harness.contains(file) ? "class\t" : "submitted class\t") + name);
                    }
                    if (build.hidden.contains(file)) {
                        input.println("hidden class\t" + name);
                    }
                });
                remaining.keySet().forEach(id -> input.println("test\t" + id));
            }
            return child;
        }

        /** Passes on a child's events until its output ends. */
        static void readEvents(Process child, String token, BlockingQueue<List<String>> events) {
            StringBuilder line = new StringBuilder();
            try (InputStream in = child.getInputStream()) {
                for (int c; (c = in.read()) >= 0; ) {
                    if (c == '\n' && line.indexOf(token) == 0) {
                        events.add(Arrays.stream(line.toString().split("\t", -1)).skip(1).map(Supervisor::decode).toList());
                    }
                    if (c == '\n') {
                        line.setLength(0);
                    } else if (line.length() < MAX_EVENT) {
                        line.append((char) c);
                    }
                }
            } catch (IOException closed) {
                // The child was killed.
            } finally {
                events.add(END_OF_EVENTS);
            }
        }

        void runChild() throws Exception {
            String token = UUID.randomUUID().toString();
            Process child = startChild(token);
            BlockingQueue<List<String>> events = new LinkedBlockingQueue<>();
            Thread.ofPlatform().daemon().start(() -> readEvents(child, token, events));
            current = null;
            handle(child, List.of("enter", ""));
            String verdict = "RTE", message = "";
            while (!done && message.isEmpty()) {
                List<String> event = events.poll(100, TimeUnit.MILLISECONDS);
                if (event == END_OF_EVENTS) {
                    boolean exited = child.waitFor(5, TimeUnit.SECONDS);
                    message = exited ? "the process exited early, with code " + child.exitValue() : "the process closed its output";
                } else if (event != null && event.get(0).equals("abort")) {
                    verdict = event.get(1);
                    message = event.get(2);
                } else if (event != null) {
                    handle(child, event);
                } else if (!(message = watch.excess()).isEmpty()) {
                    verdict = "TLE";
                }
            }
            child.descendants().forEach(ProcessHandle::destroyForcibly);
            child.destroyForcibly().waitFor();
            if (current != null) {
                record(current, verdict, message, watch.cpu(), watch.wall());
            } else if (!done) {
                failScope(scope, verdict, "outside any test: " + message, watch.cpu(), watch.wall());
            }
        }

        void handle(Process child, List<String> event) {
            switch (event.get(0)) {
                case "enter" -> {
                    scope = event.get(1);
                    watch = new Stopwatch(child, Math.max(defaultTimeout, LOAD_SECONDS));
                }
                case "start" -> {
                    String id = event.get(1), name = event.get(2);
                    current = remaining.containsKey(id) ? remaining.get(id)
                        : new Test(id, name, fromTag(name, "timeout", event.get(3), defaultTimeout), fromTag(name, "weight", event.get(4), 1));
                    watch = new Stopwatch(child, current.timeout);
                }
                case "end" -> {
                    double cpu = Double.parseDouble(event.get(3)), wall = Double.parseDouble(event.get(4));
                    boolean slow = cpu > current.timeout;
                    record(current, slow ? "TLE" : event.get(1), slow ? Stopwatch.passed("CPU", current.timeout) : event.get(2), cpu, wall);
                    current = null;
                }
                case "fail" -> failScope(event.get(1), event.get(2), event.get(3), 0, 0);
                case "done" -> done = true;
                default -> throw new IllegalArgumentException("unknown event " + event.get(0));
            }
        }

        static double fromTag(String test, String key, String value, double otherwise) {
            if (value.isEmpty()) {
                return otherwise;
            } else if (!value.matches("\\d{1,9}(\\.\\d+)?") || key.equals("timeout") && Double.parseDouble(value) == 0) {
                throw new IllegalArgumentException(test + ": the tag " + key + " needs a positive number, as in " + key + "=2, not " + value);
            }
            return Double.parseDouble(value);
        }
    }
}
