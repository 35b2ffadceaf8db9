package console_test

import (
	"archive/zip"
	"encoding/csv"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

const solution = `from parsing import numbers

def total(values):
    result = 0
    for value in values:
        if value is not None and abs(value) < 10 ** 9:
            result = result + value
        else:
            raise ValueError("out of range: " + str(value))
    return result

print(total(numbers(input())))
`

func gradebook(t *testing.T, r *rig) {
	const parsing = "def numbers(line):\n    return [int(word) for word in line.split()]\n"
	const roster = "Student,ID,Sums (1)\nPoints Possible,,4\n" +
		"\"One, Student\",101,\n\"Two, Student\",102,\n\"Three, Student\",103,\n\"Four, Student\",104,\n\"Five, Student\",105,\n"
	dir := writeFiles(t, map[string]string{
		"sums/sample/1.in": "1 2\n", "sums/sample/1.out": "3\n", "sums/sample/2.in": "-1 5\n", "sums/sample/2.out": "4\n",
		"sums/secret/1.in": "-70 1\n", "sums/secret/1.out": "-69\n", "sums/secret/2.in": "8 8\n", "sums/secret/2.out": "16\n",
		"class/onestudent_101_9001_main.py": solution, "class/onestudent_101_9002_parsing.py": parsing,
		"class/twostudent_LATE_102_9003_main.py": strings.ReplaceAll(solution, "result", "acc"), "class/twostudent_LATE_102_9004_parsing.py": parsing,
		"class/threestudent_103_9005_main.py": "print(sum(abs(int(w)) for w in input().split()))\n",
		"roster.csv":                          roster,
		"adjustments.yaml":                    "penalty: {flat: 25%}\nstudents:\n  104: {excused: true, reason: ill}\n",
	})
	grade := func(flags ...string) (batch, sheet string) {
		out := r.Run("enqueue", append([]string{
			"grade", dir + "/sums", dir + "/class", "--roster", dir + "/roster.csv", "--adjustments", dir + "/adjustments.yaml", "--csv", "--label", "course=cs101",
		}, flags...)...)
		found := regexp.MustCompile(`batch (\S+)`).FindStringSubmatch(out.Stderr)
		if found == nil {
			t.Fatal(out.Stderr)
		}
		return found[1], out.Stdout
	}
	first, sheet := grade("--feedback", dir+"/feedback", "--similarity", dir+"/similar")
	b := r.signedIn()
	b.visit("batches/" + first)
	column := func(heading string) string { return panel("Students") + " [data-heading=" + heading + "]" }
	b.shows(column("Student"), "Five, Student 105")
	b.use("Grade")
	b.use("Grade")
	b.lists(column("Grade"), "100%", "75%", "50%", "excused", "–")
	b.lists(column("Score"), "4 of 4", "4 of 4", "2 of 4", "–", "–")
	b.lists(".bars > span", "sample/2", "1 of 3", "secret/1", "1 of 3")
	b.counts(panel("Grades")+" .column", 3)
	b.counts(panel("Similar pairs")+" tbody a", 2)
	b.inspect("gradebook")
	b.fill(`[aria-label="Students shown"]`, "Late")
	b.lists(column("Grade"), "75%")
	b.fill(`[aria-label="Students shown"]`, "Everyone")

	equal(t, "the CSV", gradesIn(t, b.download("Download CSV", "grades.csv")), gradesIn(t, sheet))
	sameFeedback(t, b.download("Download feedback", "feedback.zip"), filepath.Join(dir, "feedback"))

	b.press(`[aria-label="Find a student"]`, "Three, Student")
	b.lists(column("Grade"), "50%")
	b.fill(`[aria-label="Students shown"]`, "Not accepted")
	b.awaits("Not accepted", "history.state.students.group")
	b.next(func() { b.press(column("Student")+" a", "\r") })
	b.lists("h1", "Three, Student")
	b.shows(".figures", "2 of 4")
	b.lists(panel("Test sample/2")+" pre", "4\n", "6\n", "-1 5\n")
	b.use("secret/1")
	b.shows(panel("Test secret/1"), "-69")
	b.shows(panel("Code"), "abs(int(w))")
	b.inspect("submission")
	b.next(func() { b.eval("history.back()") })
	b.lists(column("Grade"), "50%")
	b.lists("[aria-sort=descending]", "Grade")
	equal(t, "the filters after Back", b.eval(`$$("main input, main select").map((e) => e.value).join("|")`), "Three, Student|Not accepted")

	// After a regrade, the new batch has the whole class, and the old one leads to it.
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "class/threestudent_103_9005_main.py"), []byte("print(sum(map(int, input().split())))\n"), 0o600))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "roster.csv"), []byte(strings.Replace(roster, "One, Student", "One, Renamed", 1)), 0o600))
	second, _ := grade()
	b.visit("batches/" + first)
	b.follow("Open the current grades")
	equal(t, "the address", b.eval("location.hash"), "#/batches/"+second)
	b.lists(column("Grade"), "–", "excused", "100%", "100%", "75%")
	b.counts("main .notice", 0)
	b.counts(panel("Similar pairs")+" tbody a", 0)
	b.press(panel("Students")+" tr:nth-child(3) a", "\r")
	b.lists("h1", "One, Renamed")
	b.fill(`[aria-label="Source file"]`, "1")
	b.shows(panel("Code"), "def numbers(line)")

	// So it does after a test has been corrected.
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "sums/secret/2.in"), []byte("9 7\n"), 0o600))
	third, _ := grade()
	b.visit("batches/" + second)
	b.follow("Open the current grades")
	equal(t, "the address", b.eval("location.hash"), "#/batches/"+third)
}

// gradesIn returns the columns of a sheet that the record has too, with the rows in order.
func gradesIn(t *testing.T, sheet string) string {
	rows, err := csv.NewReader(strings.NewReader(sheet)).ReadAll()
	testenv.Must(t, err)
	var lines []string
	for _, row := range rows {
		var kept []string
		for i, cell := range row {
			if !slices.Contains([]string{"note", "entry", "student_name", "student_email"}, rows[0][i]) {
				kept = append(kept, cell)
			}
		}
		lines = append(lines, strings.Join(kept, "|"))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// sameFeedback pairs the files by the students' ids, with which their names start.
func sameFeedback(t *testing.T, archive, dir string) {
	unrecorded := regexp.MustCompile(`Feedback for [^(]*|What was run: .*\n`)
	files, err := zip.NewReader(strings.NewReader(archive), int64(len(archive)))
	testenv.Must(t, err)
	written, err := os.ReadDir(dir)
	testenv.Must(t, err)
	equal(t, "files of feedback", len(files.File), len(written))
	for _, entry := range written {
		got, err := fs.ReadFile(files, files.File[slices.IndexFunc(files.File, func(f *zip.File) bool { return f.Name[:4] == entry.Name()[:4] })].Name)
		testenv.Must(t, err)
		want, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		testenv.Must(t, err)
		equal(t, entry.Name(), unrecorded.ReplaceAllString(string(got), ""), unrecorded.ReplaceAllString(string(want), ""))
	}
}

func manyTests(_ *testing.T, r *rig) {
	j := job.Job{Cmd: "echo 1"}
	for i := 1; i <= 205; i++ {
		j.Tests = append(j.Tests, job.Test{Name: fmt.Sprint("case ", i), Expected: map[bool]string{false: "1", true: "2"}[i == 203]})
	}
	id := r.Do(j).ID
	b := r.signedIn()
	b.visit("jobs/" + id.String())
	b.lists(panel("Tests")+" tr:first-child [data-heading=Test]", "case 203")
	b.lists(panel("Test case 203")+" pre", "2", "1\n")
	for first := 51; first <= 201; first += 50 {
		b.use("Next")
		b.shows(panel("Tests"), fmt.Sprint(first, " to "))
	}
	b.shows(panel("Tests"), "case 205")
}
