package course

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Kind says what an Adjustment does.
type Kind string

const (
	submittedKind Kind = "submitted"
	extensionKind Kind = "extension"
	lateKind      Kind = "late"
	overrideKind  Kind = "override"
	excusedKind   Kind = "excused"
)

// HasPercent reports whether an Adjustment of this kind has a Percent.
func (k Kind) HasPercent() bool { return k == lateKind || k == overrideKind }

// Adjustment is one thing apart from the tests that bears on a student's grade.
type Adjustment struct {
	Kind Kind `json:"kind"`
	// Percent is of the maximum score: what lateness takes off, or what an override gives.
	Percent *float64 `json:"percent,omitempty"`
	// Time is the student's own due date, or the time of submission.
	Time   time.Time `json:"time,omitzero"`
	Reason string    `json:"reason"`
}

// Adjustments has at most one of each Kind.
type Adjustments []Adjustment

func (all Adjustments) of(kind Kind) (Adjustment, bool) {
	if at := slices.IndexFunc(all, func(a Adjustment) bool { return a.Kind == kind }); at >= 0 {
		return all[at], true
	}
	return Adjustment{}, false
}

// Apply adjusts a score in percent. Nil stands for no score: the tests gave none, or the student is excused.
func (all Adjustments) Apply(percent *float64) *float64 {
	if _, excused := all.of(excusedKind); excused {
		return nil
	} else if override, ok := all.of(overrideKind); ok {
		return override.Percent
	} else if late, ok := all.of(lateKind); ok && percent != nil {
		return new(max(0, *percent-*late.Percent))
	}
	return percent
}

// Late reports whether work is late, given the course system's own mark, which a student's own times overrule.
func (all Adjustments) Late(marked bool) bool {
	_, late := all.of(lateKind)
	_, extended := all.of(extensionKind)
	_, timed := all.of(submittedKind)
	return late || marked && !extended && !timed
}

// String says what was adjusted, and why.
func (all Adjustments) String() string {
	var parts []string
	for _, a := range all {
		what := string(a.Kind)
		switch a.Kind {
		case lateKind:
			what = fmt.Sprintf("%.4g%% off", *a.Percent)
		case overrideKind:
			what = fmt.Sprintf("set to %.4g%%", *a.Percent)
		case extensionKind:
			what = "extension until " + a.Time.Format(timeLayout)
		case submittedKind:
			what = "submitted " + a.Time.Format(timeLayout)
		}
		parts = append(parts, what+": "+a.Reason)
	}
	return strings.Join(parts, "; ")
}

// Apply gives the class's work its adjustments, and decides its lateness where the times are known. The zero Policy
// only notes the lateness that the course system found.
func (p Policy) Apply(class []Work) error {
	named := map[int]studentRule{}
	for _, rule := range p.students {
		at, err := find(class, rule.student, hasID, isCalled)
		if err != nil {
			return fmt.Errorf("%s: line %d: %w", p.name, rule.line, err)
		} else if first, seen := named[at]; seen {
			return fmt.Errorf("%s: line %d: %s is also on line %d", p.name, rule.line, class[at], first.line)
		}
		named[at], class[at].Adjustments = rule, slices.Clone(rule.adjustments)
	}
	for i := range class {
		if !class[i].Missing {
			p.judgeLateness(&class[i])
		}
	}
	return nil
}

// submissionTime returns zero if the time is not known.
func (p Policy) submissionTime(w Work) time.Time {
	at := w.submitted
	switch given, ok := w.Adjustments.of(submittedKind); {
	case ok:
		return given.Time
	case p.due.IsZero():
		return time.Time{}
	case w.lateBy > 0:
		return p.due.Add(w.lateBy)
	case w.system == blackboard:
		return time.Date(at.Year(), at.Month(), at.Day(), at.Hour(), at.Minute(), at.Second(), 0, p.due.Location())
	}
	return at
}

func (p Policy) judgeLateness(w *Work) {
	due, lateBy := p.due, w.lateBy
	extension, extended := w.Adjustments.of(extensionKind)
	if extended {
		due = extension.Time
	}
	switch at := p.submissionTime(*w); {
	case !at.IsZero() && !due.IsZero():
		lateBy = at.Sub(due)
		w.Late = lateBy > 0
	case w.Late && extended:
		w.flag("the time of submission is not known, and is taken to be within the extension")
		return
	case !w.lateKnown && (!due.IsZero() || p.penalty != penalty{}):
		w.flag("it is taken to be on time, since the due date or the time of submission is not known")
	}
	// The download's own mark is on the record with the grading job, and needs no adjustment unless it costs something.
	if !w.Late || lateBy == 0 && p.penalty == (penalty{}) {
		return
	}
	days, reason := 1.0, fmt.Sprintf("%s marks it late", w.system)
	if lateBy > 0 {
		days, reason = math.Ceil(float64(lateBy-p.penalty.grace)/float64(day)), describeDelay(lateBy)+" late"
	} else if p.penalty.perDay > 0 {
		w.flag("the time of submission is not known, so it counts as one day late")
	}
	off := min(p.penalty.flat+days*p.penalty.perDay, p.penalty.most)
	if lateBy > 0 && lateBy <= p.penalty.grace {
		off, reason = 0, reason+", within the grace period"
	}
	w.Adjustments = append(w.Adjustments, Adjustment{Kind: lateKind, Percent: &off, Reason: reason})
}

func describeDelay(d time.Duration) string {
	minutes := int((d + time.Minute - 1) / time.Minute)
	var parts []string
	for i, count := range []int{minutes / (24 * 60), minutes / 60 % 24, minutes % 60} {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, []string{" d", " h", " min"}[i]))
		}
	}
	return strings.Join(parts, " ")
}
