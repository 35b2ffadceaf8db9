package course

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const (
	canvasHeader = "Student,ID,SIS User ID,HW1 (77),HW2 (78)\n"
	canvasTop    = canvasHeader + ",,,Manual Posting,\n    Points Possible,,,10.00,5.00\n"
)

func rosterOf(t *testing.T, text string) *Roster {
	t.Helper()
	r, err := ReadRoster("r.csv", []byte(text))
	must(t, err)
	return r
}

func TestRostersCompleteAClass(t *testing.T) {
	fromGradescope, err := recognise(gradescopeMetadata, gradescopeExport)
	must(t, err)
	for i := range fromGradescope {
		fromGradescope[i].Flags = nil
	}
	for _, c := range []struct {
		class        []Work
		roster, want string
	}{
		{classOf(t, "one_101_9001_a.py", "x_109_9002_a.py"), "sep=;\rStudent;ID\r;\rOne, Student;101\r\rTwo, Student;102",
			"One, Student (101) [a.py]\nx (109) [a.py]; it is not on the roster\nTwo, Student (102) missing []"},
		{classOf(t, "A_501_assignsubmission_file_/a.py"), "\uFEFFIdentifier,Full name,Status,Grade\nParticipant 501,Student One,Submitted for grading - 1 day 2 hours late,\n",
			"Student One (501) late [a.py]"},
		{classOf(t, "H_007_attempt_2026-10-01-11-00-00_a.py"), "Last Name\tFirst Name\tUsername\nOne\tStudent\t7\n",
			"Student One (007) [a.py]; the roster has lost the leading zeros of the id 007"},
		{append([]Work{}, fromGradescope...), "Name,SID,Email,Role\nOne,1,S1@example.edu,Student\nTwo,002,s2@example.edu,Student\nTeacher,,t@example.edu,TA\n",
			"One (001) []\nTwo (s2@example.edu) []"},
		{fromGradescope, canvasTop + "One,101,001,,\n", "One (001) []\nStudent Two (s2@example.edu) []; it is not on the roster"},
		{classOf(t, "hw-s-1/.gitignore", "hw-s-2/.gitignore"), "identifier,github_username,github_id,name\nOne,S-1,1,\nTwo,s-2,2,\nThree,,,\n",
			"One (S-1) [.gitignore]\nTwo (s-2) [.gitignore]\nThree (Three) missing []"},
		{[]Work{{Name: "class/001.py"}}, canvasTop + "One,101,001,,\n", "One (101) []"},
	} {
		class, err := rosterOf(t, c.roster).Complete(c.class)
		must(t, err)
		same(t, describe(class), c.want)
	}
	r := rosterOf(t, canvasTop+"One,101,001,,\n")
	_, err = r.Complete(classOf(t, "A_101_assignsubmission_file_/a.py"))
	refused(t, err, "a Canvas roster with none of these on it: A (101)")
	_, err = r.Complete([]Work{{Name: "001.py"}, {Name: "101.c"}})
	refused(t, err, "line 4: One (101) has two submissions")
}

func TestAnAccentFarIntoARoster(t *testing.T) {
	for _, name := range []string{"Étudiant", "\xc9tudiant"} {
		same(t, rosterOf(t, canvasTop+strings.Repeat(",,,,\n", 500)+name+",101,,,\n").rows[0].student.Name, "Étudiant")
	}
}

func TestBadRostersAndColumnsAreRefused(t *testing.T) {
	for want, text := range map[string]string{
		`no line is the header of a roster; line 1 is "a,b"`: "a,b\n1,2\n",
		"it is not text":                            "PK\x03\x04\x00",
		"no students below the header":              canvasTop,
		"line 4 has 6 cells":                        canvasTop + "One, Student,101,001,,4\n",
		"line 4: its ID, \"Student\", is not":       canvasTop + "One, Student,101,001,,\n",
		"line 4: its ID is empty":                   canvasTop + "One,,,,\n",
		"line 4: a spreadsheet has rounded":         canvasTop + "One,1.2E+11,,,\n",
		"line 4: extraneous or missing":             canvasTop + "\"One,101,,,\nTwo,102,,,\n",
		"line 5: the student 101 is also on line 4": canvasTop + "One,101,,,\nTwo,101,,,\n",
		"Points Possible is missing":                canvasHeader + "One,101,,,\n",
		`line 2: the points of the column HW1 (77)`: canvasHeader + "Points Possible,,,0,\nOne,101,,,\n",
		`"1.000" could be 1 or 1000`:                canvasHeader + "Points Possible,,,1.000,\nOne,101,,,\n",
		"could be any of HW1 (1); hw1 (2)":          "Student,ID,HW1 (1),hw1 (2)\nOne,101,,\n",
		"for grades; there are HW10 (1)":            "Student,ID,HW10 (1)\nOne,101,\n",
		"is shown as Letter":                        "Last Name,Username,HW1 [Total Pts: 10 Letter] |1\nOne,s1,\n",
		"imports no grades":                         "SID,Email\n1,s1@example.edu\n",
		"which would be lost":                       canvasTop + "\x81,101,,,\n",
	} {
		r, err := ReadRoster("r.csv", []byte(text))
		if err == nil {
			_, err = r.Column("HW1")
		}
		refused(t, err, want)
	}
}

// fill gives the roster's rows the grades, in order.
func fill(r *Roster, name string, grades ...Grade) (file []byte, notes []string, err error) {
	column, err := r.Column(name)
	if err != nil {
		return nil, nil, err
	}
	for i := range grades {
		grades[i].listed, grades[i].Student = r.rows[i], r.rows[i].student
	}
	return column.Fill(grades)
}

func TestUploads(t *testing.T) {
	third, missing := Grade{Percent: new(100.0 / 3)}, Grade{Work: Work{Missing: true}}
	excused := Grade{Work: Work{Adjustments: Adjustments{{Kind: excusedKind}}}}
	file, notes, err := fill(rosterOf(t, canvasTop+"=A(),1,001,2.00,-\nB,2\nC,3,,7,\nD,4,,5,\nE,5,,,\nF,6,,EX,\nG,7,,,\n"), "hw1",
		third, missing, missing, Grade{Why: "it is JE"}, excused, third)
	must(t, err)
	same(t, string(file), canvasTop+"'=A(),1,001,3.33,-\nB,2,,0.00\nC,3,,7,\nD,4,,5,\nE,5,,EX,\nF,6,,EX,\n")
	same(t, strings.Join(notes, "\n"), `the cell of =A() (1) changes from 2.00 to 3.33
line 4: the cell Student gets a ', since a spreadsheet would take it for a formula
the cell of C (3) is left as it was: nothing was handed in, but it holds 7
the cell of D (4) is left as it was: it is JE
the cell of F (6) is left as it was: the gradebook excuses the student`)

	for _, c := range []struct{ column, roster, want string }{
		{"Grade", "Identifier;Grade;Maximum Grade\r\nParticipant 1;%s;1.200,00\r\nParticipant 2;7,5;1.200,00\r\n", "400,00"},
		{"Grade", "Identifier,Grade,Maximum Grade\nParticipant 1,\"%s\",\"30,00\"\nParticipant 2,,\"30,00\"", "10,00"},
		{"HW1", "Last Name\tUsername\tHW1 [Total Pts: up to 6 Score] |12\nOne\ts1\t\"%s\"\nTwo\ts2\tNeeds Grading\n", "2.00"},
	} {
		file, _, err := fill(rosterOf(t, fmt.Sprintf(c.roster, "")), c.column, third, excused)
		must(t, err)
		same(t, string(file), fmt.Sprintf(c.roster, c.want))
	}
}

func TestNobodyGetsAZeroWhileSomeWorkIsUnmatched(t *testing.T) {
	roster := rosterOf(t, canvasTop+"A,1,001,,\nB,2,002,,\n")
	class, err := roster.Complete([]Work{{Student: Student{ID: "1"}, system: gradescope}, {Name: "stray.py"}})
	must(t, err)
	column, err := roster.Column("hw1")
	must(t, err)
	file, _, err := column.Fill([]Grade{{Work: class[0], Percent: new(100.0)}, {Work: class[1]}, {Work: class[2]}})
	must(t, err)
	same(t, string(file), canvasTop+"A,1,001,10.00,\nB,2,002,,\n")
}

func TestAnUploadDiffersOnlyInItsColumn(t *testing.T) {
	encodings := []encoding.Encoding{unicode.UTF8, unicode.UTF8BOM, charmap.Windows1252, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)}
	rapid.Check(t, func(t *rapid.T) {
		separator, crlf, chosen := rapid.SampledFrom([]rune(",;\t")).Draw(t, "separator"), rapid.Bool().Draw(t, "crlf"), rapid.SampledFrom(encodings).Draw(t, "encoding")
		cell := rapid.StringOf(rapid.SampledFrom([]rune("é€a0 =,;\t\"\n")))
		rows := [][]string{{"Student", "ID", "Notes", "HW (1)", "More"}, {"    Points Possible", "", "", "200.00", ""}}
		var grades []Grade
		for id := range rapid.IntRange(1, 5).Draw(t, "students") {
			if rapid.Bool().Draw(t, "gap") {
				rows = append(rows, make([]string, 5))
			}
			// No other cell is a number, so the decimal mark is a point.
			rows = append(rows, []string{"É, S", fmt.Sprint(id), cell.Draw(t, "before") + "x", "", cell.Draw(t, "after") + "x"})

			grades = append(grades, Grade{Percent: new(float64(rapid.IntRange(0, 100).Draw(t, "percent")))})
		}
		save := func() []byte {
			var text bytes.Buffer
			writer := csv.NewWriter(&text)
			writer.Comma, writer.UseCRLF = separator, crlf
			_ = writer.WriteAll(rows)
			data, _ := chosen.NewEncoder().Bytes(text.Bytes())
			return data
		}
		r, err := ReadRoster("r.csv", save())
		if err != nil {
			t.Fatal(err)
		}
		got, _, err := fill(r, "HW", grades...)
		for _, row := range rows[2:] {
			if row[1] != "" {
				row[3], grades = fmt.Sprintf("%.2f", 2**grades[0].Percent), grades[1:]
			}
		}
		if want := save(); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %q, %v, want %q", got, err, want)
		}
	})
}
