package grading_test

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestExamples(t *testing.T) {
	f := working(t)
	_, said := gradebook(t, f.Shell, 0, "sum.py AC 100, difference.py WA 0", example("sum"))
	contains(t, said, "inferred from")
	rows, _ := gradebook(t, f.Shell, 0, "s01.py AC 100, s02.c WA 40, s03 AC 100, s04.py AC 100, s05.py RTE 0", example("sum"), example("class"), "--label", "course=cs1")
	r := f.Result(rows[0].ID)
	if r.Labels["problem"] != "sum" || r.Labels["submission"] != rows[0].Submission || r.Labels["course"] != "cs1" || r.CodeSHA256 != rows[0].CodeSHA256 {
		t.Errorf("got %+v", r)
	}
	contains(t, f.OK("enqueue", "grade", example("sum"), example("class"), "--label", "course=cs1"), "40/100", `expected "4000000000"`, "identical to "+rows[3].Submission)

	gradebook(t, f.Shell, 0, "s01 AC 3, s02 WA 1", "--harness", example("pytest/harness"), "--cmd", "pytest --junitxml report.xml", example("pytest/class"))
	gradebook(t, f.Shell, 0, "s01 AC 4, s02 WA 1", "--harness", example("pytest/harness"), "--framework", "pytest", "--reference", example("pytest/reference"), example("pytest/class"))
	samples := []string{example("samples/problems.jsonl"), example("samples/samples.jsonl"), "--runtime", "python-warm"}
	gradebook(t, f.Shell, 0, "samples.jsonl:1 AC 1, samples.jsonl:2 WA 0, samples.jsonl:3 AC 1, samples.jsonl:4 WA 0", samples...)
	if got := f.OK("enqueue", append([]string{"grade", "--summary", "--json", "--k", "1,2,3"}, samples...)...); got != `{"pass@1":0.5,"pass@2":1}`+"\n" {
		t.Error(got)
	}
}

func TestTimedSubmissionsAreNotRunAgain(t *testing.T) {
	f := working(t)
	problem := folder(t, "problem.yaml", "limits: {time_resolution: 20}", "data/secret/1.in", "", "data/secret/1.ans", "1", "data/secret/2.in", "", "data/secret/2.ans", "1",
		"submissions/accepted/a.sh", "echo 1", "submissions/accepted/mislabelled.sh", "echo 2", "submissions/wrong_answer/b.sh", "echo 3")
	jobs := func() int { return testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.jobs") }
	const want = "a.sh AC 2, mislabelled.sh WA 0, b.sh WA 0"
	for _, c := range []struct {
		flags []string
		jobs  int
	}{{nil, 4}, {nil, 4}, {[]string{"--regrade"}, 8}} {
		rows, said := gradebook(t, f.Shell, 1, want, append(c.flags, problem)...)
		contains(t, said, "1 of 3 stayed within the limit")
		if jobs() != c.jobs || rows[0].CPULimit != job.Duration(time.Minute) || rows[1].CPULimit != rows[2].CPULimit || len(rows[1].Tests) != 2 {
			t.Errorf("with %q there are %d jobs, and the rows %+v", c.flags, jobs(), rows)
		}
		for _, row := range rows {
			recorded := testenv.Query[string](t, f.Store, "SELECT limits->>'cpu' FROM audit.executions WHERE job_id = $1", row.ID)
			if recorded != row.CPULimit.String() {
				t.Errorf("%s ran under %s, and its row says %v", row.Submission, recorded, row.CPULimit)
			}
		}
	}
}

func TestARunStartedAgainGradesOnlyWhatIsLeft(t *testing.T) {
	t.Parallel()
	f := testenv.NewFleet(t)
	problem := folder(t, "problem.yaml", "validation: custom", ".timelimit", "20", "data/secret/1.in", "", "data/secret/1.ans", "",
		"output_validators/v/v.sh", `exit $(cat)`)
	class := folder(t, "=a.sh", "echo 42", "b.sh", "echo 43", "c.sh", "echo 1", "d.rs", "")
	jobs := func() int {
		return testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.jobs WHERE labels->>'record' IS NULL")
	}

	interrupted := f.Start("enqueue", "grade", problem, class)
	testenv.Await(t, "the jobs", func() bool { return jobs() == 3 })
	if interrupted.Signal(syscall.SIGINT); interrupted.Wait().Code != 130 {
		t.Errorf("got %+v", interrupted.Wait())
	}
	// The second run finds the jobs while they still wait for a worker.
	resumed := f.Start("enqueue", "grade", problem, class, "--csv")
	resumed.AwaitStderr("3 of 3")
	f.Worker("run", "--slots", "2")
	out := resumed.Wait()
	sheet, err := csv.NewReader(strings.NewReader(out.Stdout)).ReadAll()
	if err != nil || out.Code != 1 || len(sheet) != 5 || sheet[3][1] != "JE" || sheet[3][2] != "" || sheet[4][1] != "skipped" || jobs() != 3 {
		t.Fatalf("got %+v, %v", out, err)
	}

	first, _ := gradebook(t, f.Shell, 1, "=a.sh AC 1, b.sh WA 0, c.sh JE, d.rs", problem, class)
	testenv.Must(t, os.WriteFile(filepath.Join(class, "c.sh"), []byte("echo 42 #"), 0o644))
	second, _ := gradebook(t, f.Shell, 0, "=a.sh AC 1, b.sh WA 0, c.sh AC 1, d.rs", problem, class)
	if jobs() != 5 || first[0].ID != second[0].ID {
		t.Errorf("%d jobs", jobs())
	}
	forced, _ := gradebook(t, f.Shell, 0, "=a.sh AC 1, b.sh WA 0, c.sh AC 1, d.rs", problem, class, "--regrade")
	latest, _ := gradebook(t, f.Shell, 0, "=a.sh AC 1, b.sh WA 0, c.sh AC 1, d.rs", problem, class)
	if jobs() != 8 || forced[0].ID != latest[0].ID || f.Result(latest[0].ID).Verdict != job.Accepted {
		t.Errorf("%d jobs", jobs())
	}
	testenv.Must(t, os.WriteFile(filepath.Join(problem, "data/secret/1.ans"), []byte("changed"), 0o644))
	if gradebook(t, f.Shell, 0, "=a.sh AC 1, b.sh WA 0, c.sh AC 1, d.rs", problem, class); jobs() != 11 {
		t.Errorf("%d jobs", jobs())
	}
}

func TestBadInputNeedsNoFleet(t *testing.T) {
	shell := testenv.NewShell(t)
	for want, args := range map[string][]string{
		"1.in has no answer":            {folder(t, "1.in", ""), example("class")},
		"no such file":                  {example("sum"), "missing.py"},
		"--k does not go with":          {example("sum"), "--k", "2"},
		"has no submissions of its own": {folder(t, "1.in", "", "1.out", "")},
	} {
		_, said := gradebook(t, shell, 2, "", args...)
		contains(t, said, want)
	}
}
