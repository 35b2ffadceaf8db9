package course

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

// canvasExcused is the grade by which Canvas excuses a student.
const canvasExcused = "EX"

var (
	// The headers of assignments have the title first. Blackboard's go on with the points and the way they are shown.
	canvasColumn     = regexp.MustCompile(`^(.*) \(\d+\)$`)
	blackboardColumn = regexp.MustCompile(`^(.*?) *\[Total Pts: (?:up to )?([\d.,]+) *([^\]]*)\] *(?:\|\d+)?$`)

	pointNumber = regexp.MustCompile(`^(\d+|\d{1,3}(,\d{3})+)(\.\d+)?$`)
	commaNumber = regexp.MustCompile(`^(\d+|\d{1,3}(\.\d{3})+)(,\d+)?$`)
	commaGrade  = regexp.MustCompile(`^\d+,\d\d?$`)
)

// Column is the place in a roster for one assignment's grades.
type Column struct {
	roster *Roster
	at     int
	points map[*rosterRow]float64
	// decimalComma says that the roster writes 7,50.
	decimalComma bool
}

// Column finds a column by its header or its title, and checks that it can be filled. Moodle's needs no name.
func (r *Roster) Column(name string) (*Column, error) {
	if name == "" && r.format.system == moodle {
		name = "Grade"
	}
	c := &Column{roster: r, points: map[*rosterRow]float64{}}
	err := c.find(name)
	if err == nil {
		err = c.readPoints()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.name, err)
	}
	return c, nil
}

func (c *Column) find(name string) error {
	r := c.roster
	assignment := map[system]*regexp.Regexp{canvas: canvasColumn, blackboard: blackboardColumn, moodle: regexp.MustCompile(`(?i)^(Grade)$`)}[r.format.system]
	if assignment == nil {
		return fmt.Errorf("it is a roster of %s, which imports no grades; use the roster of the system that keeps your gradebook, or --csv", r.format.system)
	} else if !r.table.lossless {
		return errors.New("it has characters that are not UTF-8, UTF-16 or Windows-1252, which would be lost; save it as CSV in UTF-8")
	}
	var all, found []string
	for at := range r.header.cells {
		if m := assignment.FindStringSubmatch(r.header.cell(at)); m != nil {
			if all = append(all, m[0]); fold(m[0]) == fold(name) || fold(m[1]) == fold(name) {
				found, c.at = append(found, m[0]), at
			}
		}
	}
	switch {
	case len(all) == 0:
		return fmt.Errorf("line %d has no column for an assignment's grades; export the gradebook with the assignment in it", r.header.line)
	case name == "":
		return fmt.Errorf("name one of its columns: %s", list(all))
	case len(found) == 0:
		return fmt.Errorf("line %d has no column %q for grades; there are %s", r.header.line, name, list(all))
	case len(found) > 1:
		return fmt.Errorf("line %d: the column %q could be any of %s", r.header.line, name, list(found))
	}
	return nil
}

func (c *Column) readPoints() error {
	r := c.roster
	title := r.header.cell(c.at)
	for _, row := range r.rows {
		var text string
		var line int
		switch r.format.system {
		case canvas:
			if text, line = r.points.cell(c.at), r.points.line; line == 0 {
				return fmt.Errorf("the row Points Possible is missing below line %d", r.header.line)
			}
		case moodle:
			text, line = r.cell(row.record, "Maximum Grade"), row.line
		default:
			m := blackboardColumn.FindStringSubmatch(title)
			if text, line = m[2], r.header.line; m[3] != "" && m[3] != "Score" {
				return fmt.Errorf("line %d: the column %s is shown as %s; set its primary display to Score, and export it again", line, m[1], m[3])
			}
		}
		points, err := parsePoints(text)
		if err != nil {
			return fmt.Errorf("line %d: the points of the column %s: %w", line, title, err)
		}
		c.points[row] = points
	}
	c.decimalComma = slices.ContainsFunc(r.table.records, func(rec record) bool { return slices.ContainsFunc(rec.cells, commaGrade.MatchString) })
	return nil
}

// parsePoints reads a number with a decimal point or a decimal comma, and refuses one that reads as two different values.
func parsePoints(text string) (float64, error) {
	var readings []float64
	if pointNumber.MatchString(text) {
		value, _ := strconv.ParseFloat(strings.ReplaceAll(text, ",", ""), 64)
		readings = append(readings, value)
	}
	if commaNumber.MatchString(text) {
		value, _ := strconv.ParseFloat(strings.NewReplacer(".", "", ",", ".").Replace(text), 64)
		readings = append(readings, value)
	}
	switch readings = slices.Compact(readings); {
	case len(readings) == 0 || readings[0] == 0:
		return 0, fmt.Errorf("%q is not a number above 0, so no score can be scaled to it", text)
	case len(readings) > 1:
		return 0, fmt.Errorf("%q could be %g or %g; write the one that you mean", text, readings[0], readings[1])
	}
	return readings[0], nil
}

// Grade is the outcome of one student's work.
type Grade struct {
	Work
	// Percent is the adjusted score. If it is nil, Why says what there is in its place.
	Percent *float64
	Why     string
}

// Fill returns the roster's file with the grades in the column, and notes on what it left or replaced. Students for
// whom there is no Grade are left out, so that importing the file cannot undo grades that they have got since.
func (c *Column) Fill(grades []Grade) (file []byte, notes []string, err error) {
	r := c.roster
	var edits []edit
	graded := map[*rosterRow]bool{}
	unmatched := slices.ContainsFunc(grades, func(g Grade) bool { return g.listed == nil })
	for _, g := range grades {
		if g.listed == nil {
			notes = append(notes, fmt.Sprintf("%s is not on the roster, and so not in the upload", g.Work))
			continue
		}
		graded[g.listed] = true
		old := g.listed.cell(c.at)
		if value, why := c.value(g, old, unmatched); value == "" {
			notes = append(notes, fmt.Sprintf("the cell of %s is left as it was: %s", g.Work, why))
		} else if edits = append(edits, r.table.set(g.listed.record, c.at, value)); old != "" && !strings.ContainsFunc(old, isNotNumeric) && !sameNumber(old, value) {
			notes = append(notes, fmt.Sprintf("the cell of %s changes from %s to %s", g.Work, old, value))
		}
		// No system goes by these columns when it imports, and students can write in them.
		for _, name := range []string{"Student", "Full name", "First Name", "Last Name", "Online text"} {
			at := r.header.column(name)
			if text := g.listed.cell(at); len(text) > 1 && escape.Cell(text) != escape.Text(text) {
				edits = append(edits, r.table.set(g.listed.record, at, escape.Cell(text)))
				notes = append(notes, fmt.Sprintf("line %d: the cell %s gets a ', since a spreadsheet would take it for a formula", g.listed.line, name))
			}
		}
	}
	for _, row := range r.rows {
		if !graded[row] {
			edits = append(edits, edit{from: row.starts[0], to: row.next})
		}
	}
	file, err = r.table.encode(edits)
	return file, notes, err
}

func isNotNumeric(r rune) bool { return !strings.ContainsRune("0123456789.,", r) }

func sameNumber(a, b string) bool {
	x, _ := parsePoints(a)
	y, _ := parsePoints(b)
	return x == y
}

// value returns what to write in place of old, or else why to leave it. unmatched says that some work is nobody's on the roster.
func (c *Column) value(g Grade, old string, unmatched bool) (value, why string) {
	_, excused := g.Adjustments.of(excusedKind)
	_, overridden := g.Adjustments.of(overrideKind)
	percent := 0.0
	switch {
	case excused && c.roster.format.system == canvas:
		return canvasExcused, ""
	case excused:
		return "", fmt.Sprintf("the student is excused, which %s does not import", c.roster.format.system)
	case strings.EqualFold(old, canvasExcused) && !overridden:
		return "", "the gradebook excuses the student"
	case g.Percent != nil:
		percent = *g.Percent
	case !g.Missing:
		return "", g.Why
	case old != "":
		return "", "nothing was handed in, but it holds " + old
	case unmatched:
		return "", "nothing was found, but it may be some of the work that is not on the roster"
	}
	value = strconv.FormatFloat(math.Round(percent*c.points[g.listed])/100, 'f', 2, 64)
	if c.decimalComma {
		value = strings.Replace(value, ".", ",", 1)
	}
	return value, ""
}
