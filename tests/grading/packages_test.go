package grading_test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

const current = "problem_format_version: 2025-09\n"

// problem writes a package of the current format with two secret tests.
func problem(t *testing.T, yaml string, files ...string) string {
	tests := []string{"data/secret/1.in", "1\n", "data/secret/1.ans", "1\n", "data/secret/2.in", "2\n", "data/secret/2.ans", "2\n"}
	return folder(t, slices.Concat([]string{"problem.yaml", current + yaml}, tests, files)...)
}

func TestTestsReadAndWriteFiles(t *testing.T) {
	f := working(t)
	large := strings.Repeat("\xff7", 200<<10)
	j := job.Job{
		Runtime: "bash", Code: "source ./action", Files: map[string]string{"action": "cat in > 'out[1]'"},
		Checker: job.Checker{OutputFile: "out[1]"}, Limits: job.Limits{CPU: roomy.CPU, Output: job.MiB},
		Tests: []job.Test{
			{Files: map[string]string{"in": "1"}, Expected: "1"},
			{Files: map[string]string{"./in": large}, Expected: large},
			{FileBlobs: map[string]job.Blob{"in": job.StringBlob("2")}, Expected: "3"},
			{Files: map[string]string{"in": ""}},
			{Expected: "1"},
			{Files: map[string]string{"action": "echo 1"}, Expected: "1"},
			{Files: map[string]string{"action": "ln -s /etc/hostname 'out[1]'"}, Expected: "sandbox"},
			{Files: map[string]string{"action": "truncate -s 2M 'out[1]'"}},
		},
	}
	got := f.Do(j)
	expect(t, got, "failed WA 3: AC AC WA AC RTE WA WA OLE", `expected "3", got "2"`, "in: No such file", "left no regular file out[1]", "passed the output limit")
	contains(t, f.OK("audit", "rerun", "--json", got.ID.String()), `"identical":true`)
	if n := testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.files WHERE job_id = $1 AND path = '2.files/in'", got.ID); n != 1 {
		t.Errorf("the record has the second test's file %d times", n)
	}

	gradebook(t, f.Shell, 0, "a.sh AC 2", problem(t, "limits: {time_limit: 20}", "data/secret/1.files/d/x.in", "1", "data/secret/2.files/d/x.in", "2",
		"submissions/accepted/a.sh", "cat d/x.in"))
}

func TestScoresThatTheFormatForbids(t *testing.T) {
	f := working(t)
	// The validator writes what the submission prints: a file's name and its content.
	const validator = "import sys\nfor line in sys.stdin:\n    name, text = line.split()\n    open(sys.argv[3] + name, 'w').write(text)\nsys.exit(42)"
	class := folder(t, "high.sh", "echo score.txt 250", "low.sh", "echo score.txt 20", "none.sh", ":", "times.sh", "echo score_multiplier.txt 0.5")
	scoring := func(files ...string) string {
		return problem(t, "type: scoring\nlimits: {time_limit: 20}", append(files, "output_validator/v.py", validator)...)
	}
	rows, _ := gradebook(t, f.Shell, 1, "high.sh JE, low.sh AC 40, none.sh AC 100, times.sh AC 50", scoring(), class)
	if contains(t, rows[0].Message, "from 0 to 50"); *rows[1].MaxScore != 100 {
		t.Errorf("got %+v", rows[1])
	}
	rows, _ = gradebook(t, f.Shell, 1, "high.sh AC 500, low.sh AC 40, none.sh JE, times.sh JE", scoring("data/secret/test_group.yaml", "max_score: unbounded"), class)
	contains(t, rows[2].Message, "wrote no score.txt")
	group := folder(t, "problem.yaml", current+"type: scoring\nlimits: {time_limit: 20}", "output_validator/v.py", validator,
		"data/secret/a/1.in", "", "data/secret/a/1.ans", "", "data/secret/a/test_group.yaml", "score_aggregation: sum")
	rows, _ = gradebook(t, f.Shell, 1, "high.sh JE", group, filepath.Join(class, "high.sh"))
	contains(t, rows[0].Message, "above the problem's max_score of 100")
}

func TestMultiPass(t *testing.T) {
	f := working(t)
	// It asks for further passes until the number is 8, and counts them in a file of its own.
	const validator = `n=$(cat "$1"); %s read -r got; [ "$got" = $((2 * n)) ] || exit 43
echo -n "$n " >> "$3/judgemessage.txt"; [ ! -e "$3/nextpass.in" ] || exit 1
[ "$got" = 8 ] || echo "$got" > "$3/nextpass.in"; exit 42`
	class := folder(t, "double.sh", "read n; [ ! -e seen ] && touch seen && echo $((2 * n))", "two.sh", "read n; echo 2")
	for kind, send := range map[string]string{"multi-pass": "", "[multi-pass, interactive]": "echo $n;"} {
		passes := func(n string) string {
			return problem(t, "type: "+kind+"\nlimits: {time_limit: 20, validation_passes: "+n+"}", "output_validator/v.sh", strings.Replace(validator, "%s", send, 1))
		}
		rows, _ := gradebook(t, f.Shell, 0, "double.sh AC 2, two.sh WA 0", passes("3"), class)
		contains(t, rows[0].Tests[0].Message, "1 2 4")
		contains(t, rows[1].Message, "secret/1: pass 2:")
		rows, _ = gradebook(t, f.Shell, 1, "double.sh JE", passes("2"), filepath.Join(class, "double.sh"))
		contains(t, rows[0].Message, "more than 2 passes")
	}
}

func TestSubmitAnswer(t *testing.T) {
	f := working(t)
	p := problem(t, "type: submit-answer")
	class := folder(t, "full/1.out", "\uFEFF1\r\n", "full/secret/2.ANS", "2", "half/1.txt", "1", "half/3.txt", "2", "program.py", "print(1)", "twice/1.out", "", "twice/1.ans", "")
	rows, _ := gradebook(t, f.Shell, 0, "full AC 2, half WA 1, program.py, twice", p, class)
	contains(t, rows[1].Flags[0]+rows[2].Skipped+rows[3].Skipped, "no test is named like 3.txt", "the problem takes answers", "both answer the test secret/1")
	gradebook(t, f.Shell, 0, "full AC 2", p, filepath.Join(class, "full"))
}

func TestSubmissionsYAMLAndConstants(t *testing.T) {
	f := working(t)
	p := problem(t, "limits: {time_limit: 20}\nconstants: {one: 1, two: {value: 2, word: two}}",
		"submissions/accepted/pair/a.py", "print(input())", "submissions/accepted/pair/b.py", "print({{two}})",
		"submissions/partly/first.sh", "echo {{one}}", "submissions/partly/second.sh", "echo {{two.value}}", "submissions/wrong_answer/crash.sh", "read n; echo 0; exit $((n - 1))",
		"submissions/submissions.yaml", `
accepted/pair: {entrypoint: a.py, language: python3, authors: Someone}
wrong_answer: {permitted: [WA, RTE]}
partly/{first,second}.sh:
  message: expected
  secret/1: {permitted: [AC]}
absent/*: {required: [TLE]}`)
	rows, said := gradebook(t, f.Shell, 1, "pair AC 2, first.sh WA 1, second.sh WA 1, crash.sh WA 0", p)
	contains(t, said, "absent/* matches no submission", "1 of the package's submissions did not")
	if !rows[2].Mislabelled() {
		t.Errorf("got %+v", rows)
	}
}

func TestEverySubmissionThatMayNotTimeOutIsTimed(t *testing.T) {
	f := working(t)
	// It uses CPU time by the kernel's own count, so the host's speed does not matter.
	const burn = "import time\nn = input()\nwhile n == '2' and time.process_time() < 0.6: pass\nprint(0)"
	files := []string{"submissions/accepted/a.sh", "cat", "submissions/wrong_answer/slow.py", burn}
	_, said := gradebook(t, f.Shell, 0, "a.sh AC 2, slow.py WA 0", problem(t, "", files...))
	contains(t, said, "inferred from", "wrong_answer/slow.py\n")

	optOut := "wrong_answer: {use_for_time_limit: false, secret/1: {permitted: [WA]}}"
	p := problem(t, "limits: {time_resolution: 20}", append(files, "submissions/submissions.yaml", optOut)...)
	gradebook(t, f.Shell, 0, "a.sh AC 2, slow.py WA 0", p)
	timed := testenv.Query[int](t, f.Store, `SELECT count(*) FROM audit.files f JOIN audit.jobs j USING (job_id) JOIN audit.executions e USING (job_id)
		WHERE j.labels->>'submission' = $1 AND e.limits->>'cpu' = $2 AND f.path LIKE '%.in'`,
		filepath.Join(p, "submissions/wrong_answer/slow.py"), job.Duration(time.Minute).String())
	if timed != 1 {
		t.Errorf("it was timed on %d tests", timed)
	}
}

func TestARerunUsesTheValidatorsImage(t *testing.T) {
	t.Parallel()
	tag := "sandtrail-test/" + job.NewID().String()
	config := folder(t, "config.yaml", "runtimes: {judge: {extends: bash, extensions: [], image: "+tag+"}}", "42.sh", "echo 42 > /code", "43.sh", "echo 43 > /code")
	f := testenv.NewFleet(t, "SANDTRAIL_CONFIG="+filepath.Join(config, "config.yaml"))
	j := job.Job{Cmd: ":", Tests: cases("", ""), Limits: roomy, Checker: job.Checker{Program: &job.Validator{Runtime: "judge", Code: "exit $(cat /code)"}}}
	run := func(script string) job.Result {
		f.OK("worker", "images", "build", "bash", "--quiet", "--tag", tag, "--script", filepath.Join(config, script))
		return f.Do(j)
	}
	var digests []string
	t.Cleanup(func() { _ = exec.Command("docker", append([]string{"image", "rm", "--force"}, digests...)...).Run() }) //nolint:noctx // The test has ended.
	f.Worker("run", "--slots", "2")
	first := run("42.sh")
	expect(t, first, "succeeded AC 1: AC")
	latest := run("43.sh")
	testenv.Await(t, "the new image", func() bool { latest = f.Do(j); return latest.Verdict == job.WrongAnswer })
	digests = []string{first.CheckerImageDigest, latest.CheckerImageDigest}

	var comparison struct{ Rerun job.ID }
	testenv.Must(t, json.Unmarshal([]byte(f.OK("audit", "rerun", "--json", first.ID.String())), &comparison))
	if again := f.Result(comparison.Rerun); again.Verdict != job.Accepted || again.CheckerImageDigest != first.CheckerImageDigest {
		t.Errorf("got %+v", again)
	}
}
