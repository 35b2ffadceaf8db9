package course

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

// recognise takes names and contents, which alternate.
func recognise(files ...string) ([]Work, error) {
	contents := map[string]string{}
	for pair := range slices.Chunk(files, 2) {
		contents[pair[0]] = pair[1]
	}
	return Download{
		Paths:   slices.Sorted(maps.Keys(contents)),
		Read:    func(name string) (string, error) { return contents[name], nil },
		IsClone: func(dir string) bool { _, ok := contents[dir+"/.gitignore"]; return ok },
	}.Recognise()
}

// classOf recognises a download of empty files.
func classOf(t *testing.T, names ...string) []Work {
	t.Helper()
	var files []string
	for _, name := range names {
		files = append(files, name, "")
	}
	class, err := recognise(files...)
	must(t, err)
	return class
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func describe(class []Work) string {
	var lines []string
	for _, w := range class {
		line := w.String()
		if w.Late {
			line += " late"
		} else if w.Missing {
			line += " missing"
		}
		lines = append(lines, strings.Join(append([]string{fmt.Sprint(line, " ", slices.Sorted(maps.Keys(w.Files)))}, w.Flags...), "; "))
	}
	return strings.Join(lines, "\n")
}

func TestCanvas(t *testing.T) {
	class := classOf(t, "one_101_9999_main-2.py", "one_101_10000_main-1.py", "one_101_9000_data_1_2000_x.tar-1.gz", "one_101_9001_y-2026.txt",
		"two-b_LATE_102_text.html", "notes.txt")
	same(t, describe(class), `one (101) [data_1_2000_x.tar.gz main.py y-2026.txt]; main-1.py is read as main.py; main-2.py is ignored for a later main.py; data_1_2000_x.tar-1.gz is read as data_1_2000_x.tar.gz
two-b (102) late []; two-b_LATE_102_text.html is a text or a link, and is not graded
notes.txt [notes.txt]; it fits no student of the Canvas download`)
	same(t, class[0].Files["main.py"], "one_101_10000_main-1.py")
	same(t, classOf(t, "one_101_9001_main.py", "one_101_9002_main (1).py")[0].Files["main.py"], "one_101_9002_main (1).py")
}

func TestCanvasNamesInAnyScript(t *testing.T) {
	same(t, describe(classOf(t, "佐々木ジョー_101_9001_a.py", "иванов_102_9002_a.py")), "иванов (102) [a.py]\n佐々木ジョー (101) [a.py]")
}

func TestMoodle(t *testing.T) {
	same(t, describe(classOf(t, "E\u0301tudiant_501_assignsubmission_file/a.py", "Student_Two_502_assignsubmission_file_my_b.py",
		"Student Three_503_assignsubmission_onlinetext_/onlinetext.html")), `Étudiant (501) [a.py]
Student Three (503) []; its onlinetext submission is not graded
Student_Two (502) [my_b.py]`)
}

func TestBlackboard(t *testing.T) {
	const first, second = "HW_1_s_1_attempt_2026-10-01-11-00-00", "HW_1_s_1_attempt_2026-10-02-11-00-00"
	class, err := recognise(first+"_old.py", "", second+"_a-20b.py", "", "HW_1_t_1_attempt_2026-10-01-11-00-00_c.txt", "",
		second+".txt", "Name: Student (Stu) One (s_1)\nFiles:\n\tOriginal filename: a b.py\n\tFilename: "+second+"_a-20b.py\n")
	must(t, err)
	same(t, describe(class), `Student (Stu) One (s_1) [a b.py]; only the latest of 2 attempts is graded
t_1 [c.txt]; no receipt names the student, so the username is taken to be t_1`)
}

const gradescopeExport = `submission_9:
  :submitters:
  - {":name": Student One, ":sid": '001', ":email": s1@example.edu}
  :created_at: 2026-10-01 10:00:00.000000000 Z
submission_10:
  :submitters:
  - {":name": Student One, ":sid": '001', ":email": s1@example.edu}
  - {":name": Student Two, ":sid": , ":email": s2@example.edu}
  :created_at: 2026-10-01 09:00:00.000000000 -07:00
`

func TestGradescope(t *testing.T) {
	class, err := recognise("x/"+gradescopeMetadata, gradescopeExport, "x/submission_9/old.py", "", "x/submission_10/a.py", "", "x/submission_11/b.py", "")
	must(t, err)
	same(t, describe(class), `Student One (001) [a.py]; a group of 2 handed it in; only the latest of 2 attempts is graded
Student Two (s2@example.edu) [a.py]; a group of 2 handed it in
x/submission_11 [b.py]; it fits no student of the Gradescope download`)
	_, err = recognise(gradescopeMetadata, "a: [")
	refused(t, err, gradescopeMetadata+": yaml: line 1")
}

func TestClassroom(t *testing.T) {
	same(t, describe(classOf(t, "hw-submissions/hw-s-1/.gitignore", "hw-submissions/hw-s-2/.gitignore")), "s-1 [.gitignore]\ns-2 [.gitignore]")
	same(t, describe(classOf(t, "hw-a/.gitignore", "hw-b/.gitignore", "starter/.gitignore")),
		"a [.gitignore]\nb [.gitignore]\nstarter [.gitignore]; it fits no student of the GitHub Classroom download")
}

func TestPlainFoldersAreNoDownloads(t *testing.T) {
	for _, names := range [][]string{
		{"a.py", "b/main.py"},
		{"hw1_2026_10_a.py", "hw1_2026_11_b.py"},
		{"hw_1_2026_a.py", "hw_1_2026_b.py"},
		{"a_20261001_120000_main.py", "b_20261001_130000_main.py"},
		{"a.py", "b.py", "c_101_9001_main.py"},
		{"student-1/a.py", "student-2/a.py"},
		{"submission_1/a.py", "submission_2/a.py"},
		{"one-a/.gitignore", "two-b/.gitignore"},
		{"repo/main.py", "repo/third-party/.gitignore"},
	} {
		same(t, describe(classOf(t, names...)), "")
	}
}

func TestFind(t *testing.T) {
	class := []Work{{Name: "d/one_101", Student: Student{"101", "One, Student", "s1@example.edu"}}, {Student: Student{ID: "1012", Name: "Two, Student"}}, {Name: "d/101.py"}}
	for text, want := range map[string]int{"101": 0, "S1@example.edu": 0, "student one": 0, "d/one_101/": 0, "two": 1, "101.py": 2} {
		if at, err := Find(class, text); at != want {
			t.Errorf("%q gave %d, %v", text, at, err)
		}
	}
	_, err := Find(class, "student")
	refused(t, err, "could be any of One, Student (101); Two, Student (1012)")
	_, err = Find(class, "12")
	refused(t, err, `no student "12"; there are One, Student (101); Two, Student (1012); d/101.py`)
}
