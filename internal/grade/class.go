package grade

import (
	"fmt"
	"math"

	"github.com/sandtrail/sandtrail/internal/grade/course"
)

// Class is what a teacher gives beside the submissions. None of it decides a job's result.
type Class struct {
	Roster *course.Roster
	Policy course.Policy
	// Only, if set, names the one student to grade.
	Only string
}

// enrol gives the rows their students and adjustments, and adds a row for each student who handed in nothing.
func (r *Run) enrol(c *Class) (err error) {
	class := make([]course.Work, len(r.rows))
	for i, row := range r.rows {
		class[i] = row.work
		class[i].Name = row.Submission
	}
	if c.Roster != nil {
		if class, err = c.Roster.Complete(class); err != nil {
			return err
		}
	}
	if err := c.Policy.Apply(class); err != nil {
		return err
	}
	for i, w := range class {
		if w.Missing {
			r.rows, r.fingerprints = append(r.rows, Row{Missing: true, Skipped: "nothing was handed in"}), append(r.fingerprints, "")
		}
		row := &r.rows[i]
		if row.recordedAs = row.work.Student; row.recordedAs.ID == "" {
			row.recordedAs = w.Student
		}
		row.downloadName = row.work.Student.Name
		row.work, row.Student, row.Late, row.Adjustments = w, w.Student, w.Late, w.Adjustments
		row.Flags = append(row.Flags, w.Flags...)
	}
	if c.Only == "" {
		return nil
	}
	only, err := course.Find(class, c.Only)
	if err != nil {
		return fmt.Errorf("--only: %w", err)
	}
	for i := range r.rows {
		r.rows[i].unwanted = i != only
	}
	return nil
}

// percent is the adjusted score as a share of the maximum, or nil if there is none.
func (r Row) percent() *float64 {
	var raw *float64
	if r.Score != nil && r.MaxScore != nil && *r.MaxScore > 0 {
		raw = new(100 * *r.Score / *r.MaxScore)
	} else if r.Score != nil && *r.Score == 0 {
		raw = r.Score
	}
	return r.Adjustments.Apply(raw)
}

// adjust sets the adjusted score of a row that has its result.
func (r *Row) adjust() {
	round := func(value float64) *float64 { return new(math.Round(value*1e4) / 1e4) }
	if percent := r.percent(); percent != nil && len(r.Adjustments) > 0 {
		if r.AdjustedPercent = round(*percent); r.MaxScore != nil && *r.MaxScore > 0 {
			r.AdjustedScore = round(*percent / 100 * *r.MaxScore)
		}
	}
}

// Grade returns the row as it is uploaded.
func (r Row) Grade() course.Grade {
	g := course.Grade{Work: r.work, Percent: r.percent(), Why: "the tests have no maximum score to scale by"}
	if r.Skipped != "" {
		g.Why = "it was skipped: " + r.Skipped
	} else if r.Score == nil {
		g.Why = fmt.Sprintf("it is %s, which has no score", r.Verdict)
	}
	return g
}
