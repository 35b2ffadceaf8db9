package course

import (
	"strings"
	"testing"
	"time"
)

const latePolicy = "due: 2026-10-01 23:59\ntimezone: America/New_York\npenalty: {flat: 5%, per_day: 10%, max: 50%, grace: 15m}\n"

func TestAdjustments(t *testing.T) {
	at := func(system system, clock string) Work {
		submitted, err := time.Parse(timeLayout, clock)
		must(t, err)
		return Work{system: system, submitted: submitted}
	}
	marked := Work{system: canvas, Late: true, lateKnown: true}
	for _, c := range []struct {
		work    Work
		rule    string
		percent float64 // of a raw 40, or -1 for none
		said    string
	}{
		{at(gradescope, "2026-10-02 03:59"), "", 40, ""},
		{at(gradescope, "2026-10-02 04:14"), "", 40, "0% off: 15 min late, within the grace period"},
		{at(blackboard, "2026-10-02 03:59"), "", 25, "15% off: 4 h late"},
		{at(blackboard, "2026-10-03 00:15"), "", 15, "25% off: 1 d 16 min late"},
		{at(blackboard, "2026-11-01 00:00"), "", 0, "50% off: 30 d 1 min late"},
		{at(blackboard, "2026-10-03 12:00"), "extension: 2026-10-03 12:00", 40, "extension until 2026-10-03 12:00: why"},
		{at(blackboard, "2026-10-03 12:00"), "extension: 2026-10-03T15:00Z", 25, "extension until 2026-10-03 11:00: why; 15% off: 1 h late"},
		{Work{system: moodle, Late: true, lateKnown: true, lateBy: 26 * time.Hour}, "", 15, "25% off: 1 d 2 h late"},
		{Work{system: canvas, lateKnown: true}, "", 40, ""},
		{marked, "", 25, "15% off: Canvas marks it late|the time of submission is not known, so it counts as one day late"},
		{marked, "submitted: 2026-10-01 20:00", 40, "submitted 2026-10-01 20:00: why"},
		{marked, "extension: 2026-10-03 12:00", 40, "extension until 2026-10-03 12:00: why|the time of submission is not known, and is taken to be within the extension"},
		{Work{system: classroom}, "", 40, "|it is taken to be on time, since the due date or the time of submission is not known"},
		{at(blackboard, "2026-10-02 03:59"), "override: 9/10", 90, "set to 90%: why; 15% off: 4 h late"},
		{Work{Missing: true}, "excused: yes", -1, "excused: why"},
	} {
		text := latePolicy
		if c.rule != "" {
			text += "students:\n  007:\n    reason: why\n    " + c.rule
		}
		p, err := ReadPolicy("a.yaml", []byte(text))
		must(t, err)
		c.work.Student.ID = "007"
		class := []Work{c.work}
		must(t, p.Apply(class))
		w := class[0]
		same(t, strings.Join(append([]string{w.Adjustments.String()}, w.Flags...), "|"), c.said)
		if got := w.Adjustments.Apply(new(40.0)); (got == nil) != (c.percent < 0) || got != nil && *got != c.percent {
			t.Errorf("%q does not give %g%%", c.said, c.percent)
		}
	}
}

func TestAPenaltyMakesNoScoreOfAJudgeError(t *testing.T) {
	if got := (Adjustments{{Kind: lateKind, Percent: new(10.0)}}).Apply(nil); got != nil {
		t.Errorf("got %g", *got)
	}
}

func TestBadAdjustmentsAreRefused(t *testing.T) {
	const students = latePolicy + "students:\n  "
	for text, want := range map[string]string{
		"# nothing":               "it is empty",
		"dew: 1":                  `line 1: there is no key "dew"`,
		"due: 2026-10-01":         "line 1: due: \"2026-10-01\" is not a date and a time",
		"due: 2026-10-01 23:59":   "needs an offset",
		"due: 2026-02-30 23:59Z":  "day out of range",
		"due:":                    "it needs one value",
		"timezone: Mars":          "unknown time zone",
		"penalty: {per_day: 0.1}": `per_day: "0.1" is not a share`,
		"penalty: {max: 10%}":     "needs flat or per_day",
		"penalty: 10%":            "key: value",
		"{}\n---\ndue: 1":         "a second document",
		"students: {101: {extension: 2026-10-03 12:00Z, reason: x}}": "needs a due date",
		students + "101: {override: 1/0, reason: x}":                 "line 5: override",
		students + "101: {override: 10%}":                            "line 5: 101 needs a reason",
		students + "101: {excused: false, reason: x}":                "needs extension",
		students + "101: {excused: true, override: 0%, reason: x}":   "cannot be excused",
		students + "101: {extension: 2026-09-01 12:00, reason: x}":   "ends before the due date",
		students + "109: {excused: true, reason: x}":                 `line 5: there is no student "109"; there are one (101)`,
		students + "101: &a {excused: true, reason: x}\n  101: *a":   `line 6: "101" is given twice`,
		students + "101: &a {excused: true, reason: x}\n  one: *a":   "line 6: one (101) is also on line 5",
	} {
		p, err := ReadPolicy("a.yaml", []byte(text))
		if err == nil {
			err = p.Apply(classOf(t, "one_101_9001_a.py"))
		}
		refused(t, err, want)
	}
}
