package grade

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// students reads as "101 late: calc.py main.py", with a line for each submission.
func students(t *testing.T, paths ...string) string {
	t.Helper()
	all, err := languages.Collect(paths, nil)
	testenv.Must(t, err)
	var lines []string
	for _, s := range all {
		who := s.work.Student.ID
		if who == "" {
			who = "nobody"
		} else if s.work.Late {
			who += " late"
		}
		lines = append(lines, fmt.Sprintf("%s: %s", who, strings.Join(s.files.paths(), " ")))
	}
	return strings.Join(lines, "\n")
}

func TestADownloadIsTheSameHoweverItIsPacked(t *testing.T) {
	for want, files := range map[string][]string{
		"101: calc.py main.py\n102 late: hw.zip": {"one_101_9001_main.py", "", "one_101_9002_calc-1.py", "", "two_LATE_102_9003_hw.zip", ""},
		"101: a.py":                              {"one_101_9001_a.py", ""},
		"501: a.py lib/b.py":                     {"Student One_501_assignsubmission_file_/a.py", "", "Student One_501_assignsubmission_file_/lib/b.py", ""},
		"s1: a.py":                               {"HW1_s1_attempt_2026-10-01-11-00-00.txt", "", "HW1_s1_attempt_2026-10-01-11-00-00_a.py", ""},
		"001: a.py":                              {"submission_metadata.yml", "submission_1: {':submitters': [{':sid': 001}]}", "submission_1/a.py", ""},
		"a-b: a.py\ns2: b.py":                    {"hw-1-a-b/.git/HEAD", "", "hw-1-a-b/a.py", "", "hw-1-s2/.git/HEAD", "", "hw-1-s2/b.py", ""},
		"nobody: a.py\nnobody: b.py":             {"hw1-s1/a.py", "", "hw1-s2/b.py", ""},
	} {
		rezipped := []string{"submissions/.DS_Store", ""}
		for pair := range slices.Chunk(files, 2) {
			rezipped = append(rezipped, "submissions/"+pair[0], pair[1], path.Join("__MACOSX/submissions", path.Dir(pair[0]), "._"+path.Base(pair[0])), "")
		}
		dir := folder(t, files...)
		entries, err := filepath.Glob(dir + "/*")
		testenv.Must(t, err)
		for _, paths := range [][]string{{dir}, entries, {saved(t, "a.zip", zipped(t, files...))}, {saved(t, "mac.zip", zipped(t, rezipped...))}} {
			same(t, students(t, paths...), want)
		}
		t.Chdir(dir)
		same(t, students(t, "."), want)
	}
}

func TestOneCloneIsAClassOnlyInsideAFolder(t *testing.T) {
	dir := folder(t, "hw1-s1/.git/HEAD", "", "hw1-s1/main.py", "")
	same(t, students(t, dir), "s1: main.py")
	same(t, students(t, filepath.Join(dir, "hw1-s1")), "nobody: main.py")
}

func TestAGroupIsNotACopyOfItself(t *testing.T) {
	all, err := languages.Collect([]string{folder(t, "submission_1/a.sh", "true", "submission_2/a.sh", "true", "submission_metadata.yml",
		"submission_1: {':submitters': [{':sid': a}, {':sid': b}]}\nsubmission_2: {':submitters': [{':sid': c}]}")}, nil)
	testenv.Must(t, err)
	run, err := open(t, folder(t, "1.in", "", "1.ans", "")).Assign(all).Prepare()
	testenv.Must(t, err)
	var copies []string
	for _, row := range run.rows {
		copies = append(copies, path.Base(row.IdenticalTo))
	}
	same(t, strings.Join(copies, " "), "submission_2 . submission_1_a")
}

func TestTheTeachersFilesAreNoPartOfAHarness(t *testing.T) {
	dir := folder(t, "test_a.py", "", SettingsFile, "", "roster.csv", "", "class/a.py", "", "classes.txt", "")
	l := languages
	l.Withheld = []string{dir, filepath.Dir(dir), filepath.Join(dir, "roster.csv"), filepath.Join(dir, "class")}
	h, err := OpenHarness(dir, l, job.Job{Cmd: "pytest"}, Framework{})
	testenv.Must(t, err)
	if _, kept := h.Job.Files["classes.txt"]; !kept || len(h.Job.Files) != 2 {
		t.Errorf("got %q", h.Job.Files)
	}
}

func TestAnArchiveThatCanvasRenamedIsOpened(t *testing.T) {
	all, err := languages.Collect([]string{folder(t, "one_101_9001_hw.tar-1.gz", tarball(t, "a.py", "1"))}, nil)
	testenv.Must(t, err)
	files, _, err := all[0].read(languages)
	testenv.Must(t, err)
	same(t, files["a.py"], "1")
}

func TestStudentsKeepTheirFilesThatATarLinksTogether(t *testing.T) {
	same(t, students(t, saved(t, "a.tar", plainTar(t, "one_101_9001_a.py", "1", "two_102_9002_b.py", hardLink+"one_101_9001_a.py"))), "101: a.py\n102: b.py")
}
