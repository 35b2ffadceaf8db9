package grading_test

import (
	"crypto/rand"
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestVerdicts(t *testing.T) {
	f := working(t)
	r := f.Do(job.Job{
		Runtime: "python", Limits: job.Limits{CPU: job.Duration(10 * time.Second), Memory: 64 * job.MiB, Output: 4 * job.MiB},
		Code: "import sys\nexec(input())",
		Tests: cases(
			"print(sys.stdout.write_through)", "False", "print('no', 'x' * 99)", "yes", "1 / 0", "", "x = b'x' * (200 << 20)", "",
			"x = b'x' * (62 << 20)", "", "bytearray(1 << 60)", "", "while 1: print('x' * 9999)", "", "print('a ' * (1 << 20), 'b')", strings.Repeat("a ", 1<<20)+"c",
			"print(len(sys.stdin.read()))\n"+strings.Repeat("x", 3<<20), "3145728",
		),
	})
	expect(t, r, "failed WA 2: AC WA RTE MLE MLE MLE OLE WA AC", `test 2: line 1: expected "yes", got "no"`, "ZeroDivisionError", `expected "c", got "b"`)
	if !strings.HasPrefix(r.Stdout, "no xxx") || *r.MaxScore != 9 || r.Tests[0].Usage.MemoryBytes == 0 {
		t.Errorf("got %+v", r)
	}

	short := job.Limits{CPU: job.Duration(300 * time.Millisecond)}
	if *testenv.InMicroVMs {
		short.CPU *= 5 // Emulated, merely starting takes as long.
	}
	r = f.Do(job.Job{Cmd: `eval "$(cat)"`, Limits: short, Tests: cases("while :; do :; done", "", "sleep 600", "")})
	expect(t, r, "failed TLE 0: TLE TLE", "CPU time limit of "+short.CPU.String(), "wall time limit of "+job.GradedWall(short.CPU).String())
	expect(t, f.Do(job.Job{Runtime: "c", Code: "int main( {", Tests: cases("", "")}), "compile_failed CE 0:")
}

func TestEachTestStartsCleanAndCannotSeeAnswers(t *testing.T) {
	f := working(t)
	// The answer is spelled so that the script does not hold it.
	const look = `cat made; echo spoilt > made; ls /tmp /dev/shm | grep left; touch /tmp/left /dev/shm/left; cat /proc/*/comm | grep sleep
		grep -rls 'hidde[n]' /sandbox /tmp /proc/self/environ /proc/self/cmdline; sleep 600 & echo "hid"den "$@"`
	tests := cases("", "once hidden", "", "once hidden more")
	tests[1].Args = []string{"more"}
	r := f.Do(job.Job{Setup: "echo once >> made; echo ran", Cmd: look, Tests: tests, Limits: roomy})
	if expect(t, r, "succeeded AC 2: AC AC"); r.SetupOutput != "ran\n" {
		t.Errorf("setup wrote %q", r.SetupOutput)
	}
}

// The program shares its core with a busy neighbour, and so passes its wall limit by the clock.
func TestABusyProcessorChangesNoVerdict(t *testing.T) {
	f := working(t)
	const work = `
import os, time
core = {min(os.sched_getaffinity(1))}
os.sched_setaffinity(0, core)
`
	graded := job.Job{
		Runtime: "python", Limits: job.Limits{CPU: job.Duration(10 * time.Second), Wall: job.Duration(3500 * time.Millisecond)}, Tests: cases("", "done"),
		Code: work + "began = time.time()\nwhile time.time() - began < 4: pass\nprint('done')",
	}
	busy := f.Submit(job.Job{Runtime: "python", Limits: job.Limits{Wall: job.Duration(time.Hour)}, Code: work + `
print("busy")
while 1: pass`})
	f.AwaitOutput(busy)
	r := f.Do(graded)
	_, err := f.Client.Cancel(t.Context(), job.Filter{IDs: []job.ID{busy}})
	testenv.Must(t, err)
	expect(t, r, "succeeded AC 1: AC")
}

func TestCustomValidators(t *testing.T) {
	f := working(t)
	const validator = `
import sys
_, given, answer, feedback, *flags = sys.argv
assert flags == ["own", "more"] and open(answer).read() == "answer" and sys.stdin.read() == open(given).read()
def say(name, text): open(feedback + name + ".txt", "w").write(text)
exec(open(given).read())`
	var tests []job.Test
	for _, act := range []string{
		"exit(42)", "say('judgemessage', 'too long'); exit(43)", "say('score', '2.5\\n'); exit(42)", "say('score_multiplier', '.5'); exit(42)",
		"exit(0)", "say('score', 'nan'); exit(42)", "1 / 0",
	} {
		tests = append(tests, job.Test{Stdin: act, Expected: "answer", CheckerArgs: []string{"more"}})
	}
	j := job.Job{Cmd: "cat", Tests: tests, Limits: roomy, Checker: job.Checker{Program: &job.Validator{Runtime: "python", Code: validator, Args: []string{"own"}}}}
	expect(t, f.Do(j), "failed WA AC WA AC AC JE JE JE", "too long", "exited with code 0, not 42 or 43", "score.txt is not a number", "ZeroDivisionError")

	j.Tests = cases("", "", "", "")
	j.Checker.Program = &job.Validator{Runtime: "c", Files: map[string]string{"a.c": "int code(void) { return 42; }", "b.c": "int code(void); int main() { return code(); }"}}
	expect(t, f.Do(j), "succeeded AC 2: AC AC")
	j.Checker.Program = &job.Validator{Runtime: "c", Code: "int main( {"}
	r := f.Do(j)
	if expect(t, r, "error JE", "the validator could not be built", "main.c:1"); r.CompileOutput != "" {
		t.Errorf("the validator's compiler wrote to the job's output: %s", r.CompileOutput)
	}
	j.Checker.Program = &job.Validator{Runtime: "bash", Code: "sleep 600", Limits: job.Limits{Wall: job.Duration(time.Second)}}
	expect(t, f.Do(j), "error JE JE", "the validator passed its wall time limit")
	j.Checker.Program = &job.Validator{Runtime: "cobol", Code: "x"}
	expect(t, f.Do(j), "rejected ", `for the validator, there is no runtime "cobol"`)

	// It is built once, so each job sees the same mark.
	j.Checker.Program = &job.Validator{Runtime: "bash", Files: map[string]string{"build": `echo "echo $(date +%N) > \$3/judgemessage.txt; exit 42" > run`}}
	if first, second := f.Do(j), f.Do(j); summary(first) != "succeeded AC 2: AC AC" || first.Tests[0].Message == "" || first.Tests[0].Message != second.Tests[1].Message {
		t.Errorf("got %+v, then %+v", first, second)
	}
}

func TestInteractive(t *testing.T) {
	f := working(t)
	// The validator hands the program its part, from the input, and then plays its own, from the answer.
	j := job.Job{
		Cmd: `read -r part; eval "$part"`, Limits: job.Limits{CPU: job.Duration(5 * time.Second), Wall: job.Duration(2 * time.Second)},
		Checker: job.Checker{Interactive: true, Program: &job.Validator{Runtime: "bash", Code: `cat "$1"; echo; eval "$(cat "$2")"`}},
		Tests: cases(
			`while read -r n; do echo $n; done`, `for i in {1..300}; do echo $i; read -r n; [ $n = $i ] || exit 43; done; exit 42`,
			`echo; read -r`, `read -r; SECONDS=0; while ((SECONDS < 4)); do :; done; echo; exit 42`,
			`head -c 1000000 | wc -c`, `head -c 1000000 /dev/zero; read -r n; exit $((n == 1000000 ? 42 : 43))`,
			`echo wrong; sleep 600`, `read -r; exit 43`,
			`read -r`, `read -r; exit 43`,
			`exit 3`, `read -r; exit 43`,
			`read -r; exit 3`, `exit 42`,
			`true`, `read -r; exit 43`,
			`read -r; exit 3`, `exit 1`,
			`read -r; sleep 600`, `exit 42`,
		),
	}
	expect(t, f.Do(j), "failed WA AC AC AC WA TLE RTE RTE WA JE TLE")
}

func TestReports(t *testing.T) {
	f := working(t)
	const passing = `<testsuite><testcase name="a"/></testsuite>`
	for command, want := range map[string]string{
		"cp passing out/a.xml; echo '<testsuite><testcase><failure/></testcase></testsuite>' > out/b.xml; exit 1": "failed WA 1: AC WA",
		"test -e out/pom.xml && cp passing out/a.xml":                                                             "succeeded AC 1: AC",
		"cp passing out/a.xml; exit 1":                                                                            "failed RTE 1: AC",
		"true":                                                                                                    "failed RTE 0:",
		"echo '<testsuite/>' > out/a.xml":                                                                         "failed RTE 0:",
		"head -c 32 passing > out/a.xml":                                                                          "failed RTE 0:",
	} {
		files := map[string]string{"passing": passing, "out/forged.xml": passing, "out/pom.xml": "<project/>"}
		r := f.Do(job.Job{Cmd: command, Files: files, Checker: job.Checker{JUnit: "out/*.xml"}})
		if expect(t, r, want); len(r.Files)+len(r.SkippedFiles) > 0 {
			t.Errorf("%s kept %v and skipped %v", command, r.Files, r.SkippedFiles)
		}
	}
}

// asWorker returns the URL of a user who has only the worker's role.
func asWorker(t *testing.T, f *testenv.Fleet) string {
	address, err := url.Parse(f.DatabaseURL)
	testenv.Must(t, err)
	name := "grader_" + strings.ToLower(rand.Text())
	_, err = f.Store.DB().Exec(t.Context(), "CREATE ROLE "+name+" LOGIN PASSWORD 'x' IN ROLE sandtrail_worker")
	testenv.Must(t, err)
	address.User = url.UserPassword(name, "x")
	return address.String()
}

func TestGradedJobsAreOnTheRecord(t *testing.T) {
	t.Parallel()
	keys := t.TempDir()
	f := testenv.NewFleet(t, "SANDTRAIL_SECRETS_KEY="+keys+"/secrets", "SANDTRAIL_LEDGER_KEY="+keys+"/ledger", "SANDTRAIL_LEDGER_PUBLIC_KEY="+keys+"/ledger.pub")
	f.OK("worker", "keys", "secrets", "create")
	f.OK("worker", "keys", "ledger", "create")
	f.With("SANDTRAIL_DATABASE_URL="+asWorker(t, f)).Worker("run", "--slots", "2")
	tests := cases("private input", "private input", "b", "private answer")
	batch, err := f.Client.SubmitBatch(t.Context(), []job.Job{{Cmd: "cat", Tests: tests}, {Cmd: "date +%N >&2; cat", SameTests: true}})
	testenv.Must(t, err)
	for _, id := range batch.Jobs {
		expect(t, f.Result(id), "failed WA 1: AC WA", "private")
	}
	count := func(from string) int { return testenv.Query[int](t, f.Store, "SELECT count(*) FROM "+from) }
	if count("audit.contents") != 5 || count("audit.jobs WHERE verdict = 'WA'") != 2 || count("audit.events WHERE encode(body, 'escape') ~ 'private |score'") != 0 {
		t.Error("test data is not stored once, or the record shows too little or too much")
	}
	if _, err := f.Client.Submit(t.Context(), job.Job{Cmd: "cat", SameTests: true}); err == nil {
		t.Error("same_tests was taken with no job before it")
	}
	var again struct{ Rerun job.ID }
	testenv.Must(t, json.Unmarshal([]byte(f.OK("audit", "rerun", "--json", batch.Jobs[0].String())), &again))
	testenv.Await(t, "a checkpoint", func() bool { return count("sandtrail.checkpoints") > 0 })
	f.OK("audit", "verify")
	for _, id := range append(batch.Jobs, again.Rerun) {
		f.OK("audit", "erase", id.String(), "--reason", "asked")
	}
	if f.OK("audit", "verify"); count("audit.contents") != 0 || f.Result(batch.Jobs[0]).Tests != nil {
		t.Error("erasure left test data or results")
	}

	const secret = "canary-0123456789-0123456789-0123456789-0123456789"
	r := f.Do(job.Job{Cmd: `echo "$S"; echo "Error: $S" >&2; exit $(cat)`, Secrets: map[string]string{"S": secret}, Tests: cases("0", "x", "1", "x")})
	expect(t, r, "failed WA 0: WA RTE", `got "***"`, "Error: ***")
	if count("sandtrail.results r WHERE r::text ~ 'canary'")+count("audit.output_chunks WHERE encode(data, 'escape') ~ 'canary'") > 0 {
		t.Error("a secret was stored")
	}

	// Data that has been changed in the database is not graded with.
	_, err = f.Store.DB().Exec(t.Context(), "INSERT INTO sandtrail.contents VALUES ('default', encode(sha256('true answer'), 'hex'), 'forged')")
	testenv.Must(t, err)
	expect(t, f.Do(job.Job{Cmd: "echo forged", Tests: cases("", "true answer")}), "error JE", "does not have its recorded hash")
}
