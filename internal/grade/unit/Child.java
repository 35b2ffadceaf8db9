package sandtrail;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.*;
import java.util.*;
import org.junit.platform.engine.*;
import org.junit.platform.engine.discovery.*;
import org.junit.platform.engine.support.descriptor.MethodSource;
import org.junit.platform.launcher.*;
import org.junit.platform.launcher.core.*;

/**
 * Runs JUnit in a child of the supervisor, beside the submission's code. Each event is a line on standard output that starts
 * with a token, so that stray writes are not taken for one.
 */
public final class Child implements TestExecutionListener {
    private static final int MAX_MESSAGE = 800;

    private final PrintStream events = new PrintStream(new FileOutputStream(FileDescriptor.out), false, UTF_8);
    private final Map<String, List<String>> input = new HashMap<>();
    private final Map<String, String> names = new HashMap<>();
    private final Map<String, TestIdentifier> containers = new HashMap<>();
    private long cpu, wall;

    /** Reads lines of a kind and a value: the token, the classes by their owner, and the ids of the tests to run. */
    public static void main(String[] arguments) throws IOException {
        Child child = new Child();
        for (String line : new String(System.in.readAllBytes(), UTF_8).split("\n")) {
            String[] fields = line.split("\t", 2);
            child.values(fields[0]).add(fields[1]);
        }
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
        try {
            LauncherFactory.create().execute(child.request(), child);
            child.send("done");
        } catch (Throwable error) {
            // JUnit lets an OutOfMemoryError through.
            child.send("abort", error instanceof OutOfMemoryError ? "MLE" : "RTE", child.describe(error));
        }
        Runtime.getRuntime().halt(0);
    }

    private List<String> values(String kind) {
        return input.computeIfAbsent(kind, unused -> new ArrayList<>());
    }

    private LauncherDiscoveryRequest request() {
        var request = LauncherDiscoveryRequestBuilder.request().configurationParameter("junit.jupiter.execution.parallel.enabled", "false");
        if (!values("test").isEmpty()) {
            return request.selectors(values("test").stream().map(DiscoverySelectors::selectUniqueId).toList()).build();
        }
        boolean hiddenPhase = !values("hidden phase").isEmpty();
        PostDiscoveryFilter inPhase = test -> FilterResult.includedIf(isHidden(test) == hiddenPhase);
        ClassNameFilter inHarness = name -> FilterResult.includedIf(values("class").contains(topLevel(name)));
        var roots = new LinkedHashSet<>(values("root").stream().map(root -> new File(root).toPath()).toList());
        return request.selectors(DiscoverySelectors.selectClasspathRoots(roots)).filters(inHarness, inPhase).build();
    }

    private static String topLevel(String className) {
        return className.split("\\$")[0];
    }

    private boolean isHidden(TestDescriptor test) {
        return test.getTags().contains(TestTag.create("hidden"))
            || test.getSource().orElse(null) instanceof MethodSource method && values("hidden class").contains(topLevel(method.getClassName()));
    }

    private void send(String... fields) {
        StringBuilder line = new StringBuilder("\n").append(values("token").get(0));
        for (String field : fields) {
            line.append('\t').append(Base64.getEncoder().encodeToString(field.getBytes(UTF_8)));
        }
        events.print(line.append('\n'));
        events.flush();
    }

    /** Returns the exception, with the innermost line of the submission that it passed through. */
    private String describe(Throwable error) {
        if (error instanceof ExceptionInInitializerError && error.getCause() != null) {
            error = error.getCause();
        }
        String text = error.getClass().getSimpleName() + (error.getMessage() == null ? "" : ": " + error.getMessage());
        text = text.substring(0, Math.min(text.length(), MAX_MESSAGE));
        for (StackTraceElement frame : error.getStackTrace()) {
            if (values("submitted class").contains(topLevel(frame.getClassName()))) {
                return text + " (" + frame.getFileName() + ", line " + frame.getLineNumber() + ")";
            }
        }
        return text;
    }

    /** Names a test by its class and method, and by its number among the method's invocations. */
    private String name(TestIdentifier test) {
        String last = test.getUniqueIdObject().getLastSegment().getValue();
        if (last.startsWith("#")) {
            return names.get(test.getParentId().orElse("")) + "[" + last + "]";
        }
        return test.getSource().orElse(null) instanceof MethodSource method && !last.contains("[")
            ? method.getClassName() + "." + method.getMethodName() : last;
    }

    /** Returns the value of a tag such as weight=2, or "". A method's tags come before those of its class. */
    private String tag(TestIdentifier test, String key) {
        for (TestIdentifier at = test; at != null; at = containers.get(at.getParentId().orElse(""))) {
            for (TestTag tag : at.getTags()) {
                if (tag.getName().startsWith(key + "=")) {
                    return tag.getName().substring(key.length() + 1);
                }
            }
        }
        return "";
    }

    private static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    @Override
    public void executionStarted(TestIdentifier test) {
        names.put(test.getUniqueId(), name(test));
        if (test.isTest()) {
            send("start", test.getUniqueId(), name(test), tag(test, "timeout"), tag(test, "weight"));
            cpu = cpuNanos();
            wall = System.nanoTime();
        } else {
            containers.put(test.getUniqueId(), test);
            send("enter", test.getUniqueId() + "/");
        }
    }

    @Override
    public void executionSkipped(TestIdentifier test, String reason) {
        send("fail", test.getUniqueId() + "/", "WA", "skipped: " + reason);
    }

    @Override
    public void executionFinished(TestIdentifier test, TestExecutionResult result) {
        Throwable error = result.getThrowable().orElse(null);
        String message = error == null ? "" : describe(error), verdict = "RTE";
        if (result.getStatus() == TestExecutionResult.Status.SUCCESSFUL) {
            verdict = "AC";
        } else if (error instanceof AssertionError || result.getStatus() == TestExecutionResult.Status.ABORTED) {
            verdict = "WA";
        }
        if (test.isTest()) {
            send("end", verdict, message, "" + (cpuNanos() - cpu) / 1e9, "" + (System.nanoTime() - wall) / 1e9);
        } else if (!verdict.equals("AC")) {
            send("fail", test.getUniqueId() + "/", verdict, message);
        }
        send("enter", test.getParentId().map(parent -> parent + "/").orElse(""));
    }
}
