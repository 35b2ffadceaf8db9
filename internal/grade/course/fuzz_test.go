package course

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

// FuzzRoster checks that the upload made from any roster is a roster again, with the same students, and differs only in
// the grades and in the names that had to be made safe.
func FuzzRoster(f *testing.F) {
	blackboardRoster, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("Last Name\tUsername\tHW1 [Total Pts: 6 Score] |12\r\n\"É\"\ts1\t\"\"\r\n")
	for _, seed := range []string{
		canvasTop + "\"One, A\",101,001,2.00,-\n,,,,\n=B(),102\nC,103,,EX,",
		"sep=;\rStudent;ID;HW1 (7)\rPoints Possible;;1.200,5\r\xc9;1;7,5\r",
		"\uFEFFIdentifier,Full name,Status,Grade,Maximum Grade,Online text\r\nParticipant 1,A,Submitted - 1 day 2 hours late,,100.00,\"-a\nb\"\r\n",
		blackboardRoster,
		"Name,SID,Email,Role\nA,1,a@example.edu,Student\nB,,b@example.edu,TA\n",
		"identifier,github_username,name\nA,a-1,\nB,,\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before, err := ReadRoster("r.csv", data)
		if err != nil {
			refused(t, err, "r.csv: ")
			return
		}
		class, err := before.Complete(nil)
		must(t, err)
		title := map[system]string{moodle: "Grade"}[before.format.system]
		if title == "" {
			title = "HW1"
		}
		column, err := before.Column(title)
		if err != nil {
			refused(t, err, "r.csv: ")
			return
		}
		var grades []Grade
		for _, w := range class {
			grades = append(grades, Grade{Work: w, Percent: new(50.0)})
		}
		file, _, err := column.Fill(grades)
		must(t, err)

		after, err := ReadRoster("upload.csv", file)
		if err != nil || len(after.rows) != len(before.rows) {
			t.Fatalf("the upload %q is no roster of %d students: %v", file, len(before.rows), err)
		}
		for i, row := range after.rows {
			was := before.rows[i]
			for at := range max(len(row.cells), len(was.cells)) {
				if got := row.cell(at); at != column.at && got != was.cell(at) && got != strings.TrimSpace(escape.Cell(was.cell(at))) {
					t.Fatalf("line %d: %q has become %q in %q", was.line, was.cell(at), got, file)
				}
			}
			if got := row.cell(column.at); !strings.EqualFold(got, canvasExcused) && (got == "" || slices.ContainsFunc([]rune(got), isNotNumeric)) {
				t.Fatalf("line %d: the grade is %q", was.line, got)
			}
		}
	})
}
