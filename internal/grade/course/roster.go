package course

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// rosterFormat names the columns of a system's export. Where a field lists several, a file has at most one.
type rosterFormat struct {
	system system
	// A header is of this format if it has id and one of marks.
	id    []string
	marks []string
	name  []string
	// aliases are the columns by which another system may know the student.
	aliases []string
}

var (
	rosterFormats = []rosterFormat{
		{classroom, []string{"github_username"}, []string{"identifier", "roster_identifier"}, []string{"name"}, []string{"github_username", "identifier", "roster_identifier"}},
		{canvas, []string{"ID"}, []string{"Student"}, []string{"Student"}, []string{"SIS User ID", "SIS Login ID"}},
		{moodle, []string{"Identifier"}, []string{"Grade", "Full name"}, []string{"Full name"}, []string{"ID number", "Username"}},
		{blackboard, []string{"Username"}, []string{"Last Name", "Student ID", "Last Access"}, nil, []string{"Username", "Student ID"}},
		{gradescope, []string{"SID"}, []string{"Email"}, []string{"Name", "Full Name"}, []string{"SID"}},
	}
	// moodleParticipant leaves the word before the number open, since it is in the teacher's language.
	moodleParticipant = regexp.MustCompile(`^\D*(\d+)$`)
	moodleLateness    = regexp.MustCompile(`((?:\d+ (?:year|day|hour|min|sec)s? )+)late\b`)
	moodleUnits       = map[string]time.Duration{"year": 365 * day, "day": day, "hour": time.Hour, "min": time.Minute, "sec": time.Second}
	digits            = regexp.MustCompile(`^\d+$`)
	scientific        = regexp.MustCompile(`^\d([.,]\d+)?E\+\d+$`)
)

// Roster is a course system's export of its gradebook, or of its list of students.
type Roster struct {
	name   string
	format rosterFormat
	table  table
	header record
	// points is Canvas's row of points possible.
	points record
	rows   []*rosterRow
}

type rosterRow struct {
	record
	student Student
	aliases []string
}

// ReadRoster reads the content of a file, whose name is for messages.
func ReadRoster(name string, data []byte) (*Roster, error) {
	r := &Roster{name: name}
	records, err := r.findHeader(data)
	if err == nil {
		err = r.readRows(records)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return r, nil
}

// findHeader takes the separator with which a row is a known header. It returns the records below that row.
func (r *Roster) findHeader(data []byte) (_ []record, err error) {
	if r.table, err = decodeTable(data); err != nil {
		return nil, err
	} else if strings.Contains(r.table.text, "\x00") {
		return nil, errors.New("it is not text, or it is UTF-16 without a byte order mark; save it as CSV in UTF-8")
	}
	for _, separator := range ",;\t" {
		err := r.table.split(separator)
		for i, header := range r.table.records {
			for _, format := range rosterFormats {
				if header.column(format.id...) >= 0 && header.column(format.marks...) >= 0 {
					r.format, r.header = format, header
					return r.table.records[i+1:], err
				}
			}
		}
	}
	first, _, _ := strings.Cut(strings.TrimLeft(r.table.text, "\uFEFF"), "\n")
	return nil, fmt.Errorf("no line is the header of a roster; line 1 is %.80q. It needs the columns Student and ID (Canvas), Identifier and Grade (Moodle), "+
		"Username and Last Name (Blackboard), SID and Email (Gradescope), or identifier and github_username (GitHub Classroom), "+
		"separated by commas, semicolons or tabs", strings.TrimSpace(first))
}

func (r *Roster) readRows(records []record) error {
	id := r.header.column(r.format.id...)
	if (record{cells: r.header.cells[id+1:]}).column(r.format.id...) >= 0 {
		return fmt.Errorf("line %d: there are two columns %s", r.header.line, r.header.cell(id))
	}
	lines := map[string]int{}
	for _, rec := range records {
		if extra := rec.cells[min(len(r.header.cells), len(rec.cells)):]; strings.TrimSpace(strings.Join(extra, "")) != "" {
			return fmt.Errorf("line %d has %d cells, and the header %d; a cell that holds %q needs quotes", rec.line, len(rec.cells), len(r.header.cells), r.table.separator)
		}
		if r.format.system == canvas && rec.cell(id) == "" {
			// Above the points there may be a row that says how grades are posted.
			if name := fold(r.cell(rec, "Student")); name == "points possible" && r.points.line == 0 {
				r.points = rec
				continue
			} else if name == "" && len(r.rows) == 0 {
				continue
			}
		}
		if role := fold(r.cell(rec, "Role")); r.format.system == gradescope && slices.Contains([]string{"instructor", "ta", "reader"}, role) {
			continue
		}
		row, err := r.readRow(rec)
		if err != nil {
			return fmt.Errorf("line %d: %w", rec.line, err)
		} else if first := lines[fold(row.student.ID)]; first > 0 {
			return fmt.Errorf("line %d: the student %s is also on line %d", rec.line, row.student.ID, first)
		}
		lines[fold(row.student.ID)], r.rows = rec.line, append(r.rows, row)
	}
	if len(r.rows) == 0 {
		return fmt.Errorf("there are no students below the header on line %d", r.header.line)
	}
	return nil
}

func (r *Roster) cell(rec record, names ...string) string { return rec.cell(r.header.column(names...)) }

func (r *Roster) readRow(rec record) (*rosterRow, error) {
	id := r.cell(rec, r.format.id...)
	s := Student{id, r.cell(rec, r.format.name...), r.cell(rec, "Email", "Email address")}
	s.Name = cmp.Or(s.Name, strings.TrimSpace(r.cell(rec, "First Name")+" "+r.cell(rec, "Last Name")))
	switch r.format.system {
	case moodle:
		s.ID = moodleParticipant.ReplaceAllString(id, "$1")
	case gradescope:
		s.ID = cmp.Or(id, s.Email)
	case classroom:
		// A student who has accepted no assignment has no login yet.
		identifier := r.cell(rec, r.format.marks...)
		s.ID, s.Name = cmp.Or(id, identifier), cmp.Or(s.Name, identifier)
	}
	switch column := r.format.id[0]; {
	case s.ID == "":
		return nil, fmt.Errorf("its %s is empty, so the row that begins %.60q is no student's; correct or remove it", column, rec.cell(0))
	case scientific.MatchString(s.ID):
		return nil, fmt.Errorf("a spreadsheet has rounded its %s to %s; export the roster again", column, id)
	case (r.format.system == canvas || r.format.system == moodle) && !digits.MatchString(s.ID):
		return nil, fmt.Errorf("its %s, %q, is not one of %s's", column, id, r.format.system)
	}
	row := &rosterRow{record: rec, student: s, aliases: []string{fold(s.Email)}}
	for _, column := range r.format.aliases {
		row.aliases = append(row.aliases, fold(r.cell(rec, column)))
	}
	return row, nil
}

// Complete gives the class's work the roster's names, flags what is not on it, and appends those who handed in nothing.
func (r *Roster) Complete(class []Work) ([]Work, error) {
	owners := map[*rosterRow]Work{}
	for i := range class {
		w := &class[i]
		if w.listed = r.rowOf(w); w.listed == nil {
			w.flag("it is not on the roster")
			continue
		} else if other, taken := owners[w.listed]; taken {
			return nil, fmt.Errorf("%s: line %d: %s has two submissions, %s and %s; remove one", r.name, w.listed.line, w.listed.student, other.Name, w.Name)
		}
		s := w.listed.student
		if w.system == classroom && r.format.system == classroom {
			w.Student.ID = s.ID
		}
		w.Student = Student{cmp.Or(w.Student.ID, s.ID), cmp.Or(s.Name, w.Student.Name), cmp.Or(w.Student.Email, s.Email)}
		if owners[w.listed] = *w; w.system == moodle {
			w.readMoodleStatus(r.cell(w.listed.record, "Status"))
		}
	}
	if len(owners) == 0 && len(class) > 0 {
		return nil, fmt.Errorf("%s is a %s roster with none of these on it: %s", r.name, r.format.system, listWork(class))
	}
	for _, row := range r.rows {
		if _, handedIn := owners[row]; !handedIn {
			class = append(class, Work{Student: row.student, Missing: true, listed: row})
		}
	}
	return class, nil
}

// rowOf returns the one row that fits the work, or nil. The ids of Canvas and Moodle mean nothing to another system.
func (r *Roster) rowOf(w *Work) *rosterRow {
	only := func(fits func(*rosterRow) bool) *rosterRow {
		if found := slices.DeleteFunc(slices.Clone(r.rows), func(row *rosterRow) bool { return !fits(row) }); len(found) == 1 {
			return found[0]
		}
		return nil
	}
	withID := func(id string) *rosterRow {
		return only(func(row *rosterRow) bool { return strings.EqualFold(row.student.ID, id) })
	}
	withAlias := func(alias string) *rosterRow {
		alias = fold(alias)
		return only(func(row *rosterRow) bool { return alias != "" && slices.Contains(row.aliases, alias) })
	}
	base := w.Name[strings.LastIndexByte(w.Name, '/')+1:]
	var row *rosterRow
	switch w.system {
	case r.format.system:
		row = cmp.Or(withAlias(w.Student.Email), withID(w.Student.ID))
		if row == nil && digits.MatchString(w.Student.ID) {
			if row = withID(strings.TrimLeft(w.Student.ID, "0")); row != nil {
				w.flag("the roster has lost the leading zeros of the id %s", w.Student.ID)
			}
		}
	case "":
		row = cmp.Or(withID(base), withAlias(base), withID(stem(base)), withAlias(stem(base)))
	case blackboard, gradescope, classroom:
		// A spreadsheet on either side may have dropped leading zeros.
		row = cmp.Or(withAlias(w.Student.Email), withAlias(w.Student.ID), only(func(row *rosterRow) bool {
			return digits.MatchString(w.Student.ID) && slices.ContainsFunc(row.aliases, func(alias string) bool {
				return alias != "" && strings.TrimLeft(alias, "0") == strings.TrimLeft(w.Student.ID, "0")
			})
		}))
	}
	if row == nil && r.format.system == classroom {
		// The roster settles where the assignment's name ends and the login begins. The longest login is tried first.
		for _, login, more := strings.Cut(base, "-"); more && row == nil; _, login, more = strings.Cut(login, "-") {
			row = withID(login)
		}
	}
	return row
}

// readMoodleStatus takes lateness from a status such as "Submitted for grading - 1 day 2 hours late".
func (w *Work) readMoodleStatus(status string) {
	w.lateKnown = status != ""
	if m := moodleLateness.FindStringSubmatch(status); m != nil {
		w.Late = true
		for pair := range slices.Chunk(strings.Fields(m[1]), 2) {
			count, _ := strconv.Atoi(pair[0])
			w.lateBy += time.Duration(count) * moodleUnits[strings.TrimSuffix(pair[1], "s")]
		}
	}
}
