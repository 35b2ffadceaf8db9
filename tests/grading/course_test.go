package grading_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// exampleCourse copies the example, and returns a function that gives paths in the copy.
func exampleCourse(t *testing.T) func(string) string {
	dir := t.TempDir()
	testenv.Must(t, os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Root(), "examples", "course"))))
	return func(name string) string { return filepath.Join(dir, name) }
}

func readText(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	testenv.Must(t, err)
	return string(data)
}

// expectBatch checks the jobs of the batch that a run printed, but for those of names. They read as "101 graded" or "102 late 20".
func expectBatch(t *testing.T, f *testenv.Fleet, stderr, want string) {
	t.Helper()
	printed := regexp.MustCompile(`(?m)^batch (\S+)$`).FindStringSubmatch(stderr)
	if printed == nil {
		t.Fatalf("no batch is in:\n%s", stderr)
	}
	jobs := testenv.Query[[]string](t, f.Store, `
		SELECT array_agg(concat_ws(' ', labels->>'student', coalesce(labels->>'record', 'graded'), labels->>'percent'))
		FROM audit.jobs WHERE job_id = ANY (sandtrail.batch_jobs('', $1::text::uuid)) AND NOT labels @> '{"record": "student"}'`, printed[1])
	if slices.Sort(jobs); strings.Join(jobs, ", ") != want {
		t.Errorf("the batch has %q, want %q", strings.Join(jobs, ", "), want)
	}
}

func TestACourseFromDownloadToUpload(t *testing.T) {
	f, in := working(t), exampleCourse(t)
	args := []string{in("tests"), in("submissions"), "--upload", in("upload.csv")}
	jobs := func() int { return testenv.Query[int](t, f.Store, "SELECT count(*) FROM audit.jobs") }
	const (
		class = "onestudent_101 AC 4, threestudent_103 WA 3, twostudent_102 AC 4, ., ."
		batch = "101 graded, 102 graded, 102 late 20, 102 submitted, 103 graded, 104 excused, 104 missing, 105 missing"
	)
	_, said := gradebook(t, f.Shell, 0, "threestudent_103 WA 3", append(args, "--only", "student three")...)
	expectBatch(t, f, said, strings.NewReplacer("101 graded", "101 ungraded", "102 graded, ", "", "102 submitted", "102 submitted, 102 ungraded").Replace(batch))
	if upload := readText(t, in("upload.csv")); strings.Count(upload, "\n") != 3 || !strings.Contains(upload, "103,003,s3,A,7.50,5.00") {
		t.Errorf("got %s", upload)
	}

	first, said := gradebook(t, f.Shell, 0, class, append(args, "--feedback", in("feedback"))...)
	contains(t, readText(t, in("feedback/102_Two_Student.txt"))+readText(t, in("feedback/105_Five_Student.txt")),
		"Score: 4 of 4", "late", "after adjustments: 80%", "Nothing was handed in")
	if text := readText(t, in("feedback/103_Three_Student.txt")); !strings.Contains(text, "secret/2: wrong answer") || strings.Contains(text, "-4") {
		t.Errorf("got %s", text)
	}
	contains(t, said, "read the flags in "+in("tests/assignment.yaml"))
	expectBatch(t, f, said, batch)
	filled := strings.NewReplacer("s1,A,", "s1,A,10.00", "s2,A,", "s2,A,8.00", "s3,A,", "s3,A,7.50", "s4,B,", "s4,B,EX", "s5,B,", "s5,B,0.00")
	if got := readText(t, in("upload.csv")); got != filled.Replace(readText(t, in("roster.csv"))) {
		t.Errorf("got %s", got)
	}
	if late := first[2]; !late.Late || *late.AdjustedScore != 3.2 || late.Student.Name != "Two, Student" || !first[4].Missing {
		t.Errorf("got %+v", first)
	}
	if labels := f.Result(first[2].ID).Labels; labels["student_name"] != "twostudent" || labels["late"] != "true" || labels["course"] != "cs101" {
		t.Errorf("got %v", labels)
	}

	// Another priority runs nothing. Another name on the roster and a new adjustment add only their records.
	before := jobs()
	testenv.Must(t, os.WriteFile(in("roster.csv"), []byte(strings.Replace(readText(t, in("roster.csv")), "Two,", "Deux,", 1)), 0o644))
	testenv.Must(t, os.WriteFile(in("more.yaml"), []byte(readText(t, in("adjustments.yaml"))+"  103: {override: 9/10, reason: appeal}\n"), 0o644))
	out := f.Run("enqueue", "grade", in("tests"), in("submissions"), "--adjustments", in("more.yaml"), "--priority", "high")
	contains(t, out.Stdout, "Deux, Student (102)", "3.6/4", "set to 90%: appeal", "missing")
	expectBatch(t, f, out.Stderr, strings.Replace(batch, "103 graded", "103 graded, 103 override 90", 1))

	again, said := gradebook(t, f.Shell, 0, "onestudent_101 AC 4", append(args, "--only", "101", "--regrade")...)
	expectBatch(t, f, said, batch)
	if jobs() != before+3 || again[0].ID == first[0].ID {
		t.Errorf("there are %d more jobs", jobs()-before)
	}
}

func TestAHarnessWithItsSettings(t *testing.T) {
	f := working(t)
	const report = `<testsuite><testcase name="a"/></testsuite>`
	tests := folder(t, "assignment.yaml", "harness: .\ncmd: bash test.sh\nroster: roster.csv\ncsv: true\n", "roster.csv", "Last Name,Username\nOne,s1\nTwo,s2\n",
		"test.sh", `[ "$(echo *.yaml *.csv)" = "*.yaml *.csv" ] && echo '`+report+`' > report.xml`)
	class := folder(t, "HW_s1_attempt_2026-10-01-11-00-00_a.sh", "true", "HW_s2_attempt_2026-10-01-11-00-00.txt", "")
	_, said := gradebook(t, f.Shell, 0, "HW_s1 AC 1, HW_s2", tests, class)
	expectBatch(t, f, said, "s1 graded, s2 skipped")
}

func TestAJudgeErrorLeavesItsCell(t *testing.T) {
	f, in := working(t), exampleCourse(t)
	problem := folder(t, "problem.yaml", "validation: custom", ".timelimit", "20", "data/secret/1.in", "", "data/secret/1.ans", "", "output_validators/v/v.sh", "exit 1")
	rows, said := gradebook(t, f.Shell, 1, "onestudent_101 JE", problem, folder(t, "onestudent_101_9001_a.sh", "true"),
		"--roster", in("roster.csv"), "--upload", in("upload.csv"), "--column", "Quiz 1", "--only", "101")
	contains(t, said, "the cell of One, Student (101) is left as it was: it is "+string(job.JudgeError))
	if contains(t, readText(t, in("upload.csv")), "101,001,s1,A,,4.00\n"); rows[0].Score != nil {
		t.Errorf("got %+v", rows[0])
	}
}

func TestACoursesFilesAreCheckedWithoutAFleet(t *testing.T) {
	shell, in, empty := testenv.NewShell(t), exampleCourse(t), t.TempDir()
	for want, flags := range map[string][]string{
		"there are Homework 1 (77); Quiz 1 (78)":      {"--upload", in("up.csv"), "--column", "Homework"},
		"cannot be written":                           {"--upload", in("no/up.csv")},
		"--feedback: mkdir":                           {"--feedback", in("roster.csv")},
		"--similarity: mkdir":                         {"--similarity", in("roster.csv")},
		"--starter: " + empty + ": it holds no files": {"--similarity", in("report"), "--starter", empty},
		"would overwrite":                             {"--upload", in("roster.csv")},
		"could be any of One, Student (101)":          {"--only", "Student"},
	} {
		_, said := gradebook(t, shell, 2, "", append(flags, in("tests"), in("submissions"))...)
		contains(t, said, want)
	}
	for want, settings := range map[string]string{
		`assignment.yaml: line 2: "rooster" is not a flag`: "regrade: yes\nrooster: a.csv",
		"line 2 is indented with a tab":                    "label:\n\tcourse: cs101",
		"line 2: a second document":                        "regrade: yes\n---\nmemory: 1GiB",
		"line 1: memory: invalid argument":                 "memory: lots",
		"line 1: roster: it takes one value":               "roster: [a, b]",
	} {
		_, said := gradebook(t, shell, 2, "", folder(t, "assignment.yaml", settings), in("submissions"))
		contains(t, said, want)
	}
}
