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

	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/internal/lib/yamldoc"
)

const timeLayout = "2006-01-02 15:04"

var (
	timeText  = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?(Z|[+-]\d\d:\d\d)?$`)
	shareText = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:%|/ ?(\d+(?:\.\d+)?))$`)
)

// Policy is a file of adjustments: the due date, the penalty for lateness, and exceptions for single students.
type Policy struct {
	name     string
	zone     *time.Location
	due      time.Time
	penalty  penalty
	students []studentRule
}

// penalty is in percent of the maximum score.
type penalty struct {
	flat, perDay, most float64
	grace              time.Duration
}

type studentRule struct {
	student     string
	line        int
	adjustments Adjustments
}

// ReadPolicy reads the content of a file, whose name is for messages.
func ReadPolicy(name string, data []byte) (Policy, error) {
	p := Policy{name: name}
	top, err := yamldoc.Parse(data)
	if err == nil && top == nil {
		// An empty file would lift every penalty without a word.
		err = errors.New("it is empty; it needs due, penalty or students")
	} else if err == nil {
		err = p.read(top)
	}
	if err != nil {
		return Policy{}, fmt.Errorf("%s: %w", name, err)
	}
	return p, nil
}

// mapping returns a node's values by key. If any keys are given, it refuses all others.
func mapping(node *yaml.Node, keys ...string) (map[string]*yaml.Node, error) {
	if node == nil || node.Tag == "!!null" {
		return nil, nil
	} else if node.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: lines of the form `key: value` are expected", node.Line)
	}
	values := map[string]*yaml.Node{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if keys != nil && !slices.Contains(keys, key.Value) {
			return nil, fmt.Errorf("line %d: there is no key %q here; there are %s", key.Line, key.Value, strings.Join(keys, ", "))
		} else if values[key.Value] != nil {
			return nil, fmt.Errorf("line %d: %q is given twice", key.Line, key.Value)
		}
		values[key.Value] = cmp.Or(pair[1].Alias, pair[1])
	}
	return values, nil
}

// scalar parses the value of a key, if the key is there.
func scalar[T any](values map[string]*yaml.Node, key string, into *T, parse func(string) (T, error)) (err error) {
	node := values[key]
	if node == nil {
		return nil
	}
	if text := strings.TrimSpace(node.Value); text == "" || node.Tag == "!!null" {
		err = errors.New("it needs one value")
	} else {
		*into, err = parse(text)
	}
	if err != nil {
		return fmt.Errorf("line %d: %s: %w", node.Line, key, err)
	}
	return nil
}

func (p *Policy) read(top *yaml.Node) error {
	values, err := mapping(top, "due", "timezone", "penalty", "students")
	if err = cmp.Or(err, scalar(values, "timezone", &p.zone, time.LoadLocation)); err != nil {
		return err
	}
	if err := cmp.Or(scalar(values, "due", &p.due, p.parseTime), p.readPenalty(values["penalty"])); err != nil {
		return err
	}
	students, err := mapping(values["students"])
	if len(students) == 0 {
		return err
	}
	for pair := range slices.Chunk(values["students"].Content, 2) {
		rule := studentRule{student: pair[0].Value, line: pair[0].Line}
		if err := p.readStudent(&rule, students[rule.student]); err != nil {
			return err
		}
		p.students = append(p.students, rule)
	}
	return nil
}

func (p *Policy) readPenalty(node *yaml.Node) error {
	values, err := mapping(node, "flat", "per_day", "max", "grace")
	if len(values) == 0 {
		return err
	} else if values["flat"] == nil && values["per_day"] == nil {
		return fmt.Errorf("line %d: the penalty needs flat or per_day", node.Line)
	}
	p.penalty.most = 100
	return cmp.Or(
		scalar(values, "flat", &p.penalty.flat, parseShare), scalar(values, "per_day", &p.penalty.perDay, parseShare),
		scalar(values, "max", &p.penalty.most, parseShare), scalar(values, "grace", &p.penalty.grace, parseGrace))
}

func (p *Policy) readStudent(rule *studentRule, node *yaml.Node) error {
	values, err := mapping(node, "extension", "submitted", "override", "excused", "reason")
	var (
		reason               string
		extension, submitted time.Time
		override             float64
		excused              bool
	)
	if err = cmp.Or(err,
		scalar(values, "reason", &reason, func(text string) (string, error) { return text, nil }),
		scalar(values, "extension", &extension, p.parseTime), scalar(values, "submitted", &submitted, p.parseTime),
		scalar(values, "override", &override, parseShare), scalar(values, "excused", &excused, parseYes)); err != nil {
		return err
	}
	add := func(given bool, a Adjustment) {
		if a.Reason = reason; given {
			rule.adjustments = append(rule.adjustments, a)
		}
	}
	add(!submitted.IsZero(), Adjustment{Kind: submittedKind, Time: submitted})
	add(!extension.IsZero(), Adjustment{Kind: extensionKind, Time: extension})
	add(values["override"] != nil, Adjustment{Kind: overrideKind, Percent: &override})
	add(excused, Adjustment{Kind: excusedKind})
	var fault string
	switch {
	case len(rule.adjustments) == 0:
		fault = "needs extension, submitted, override or `excused: true`"
	case reason == "":
		fault = "needs a reason, for the record"
	case excused && values["override"] != nil:
		fault = "cannot be excused and have an override too"
	case p.due.IsZero() && (!extension.IsZero() || !submitted.IsZero()):
		fault = "has a time, so the file needs a due date"
	case !extension.IsZero() && extension.Before(p.due):
		fault = "has an extension that ends before the due date"
	default:
		return nil
	}
	return fmt.Errorf("line %d: %s %s", rule.line, rule.student, fault)
}

func (p *Policy) parseTime(text string) (time.Time, error) { return parseTime(text, p.zone) }

// parseTime reads a date and a time of day. Without a zone, the text must have an offset.
func parseTime(text string, zone *time.Location) (time.Time, error) {
	m := timeText.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, fmt.Errorf("%q is not a date and a time such as 2026-10-01 23:59", text)
	}
	clock := m[1] + " " + m[2] + cmp.Or(m[3], ":00")
	switch {
	case m[4] != "":
		at, err := time.ParseInLocation(time.DateTime+"Z07:00", clock+m[4], time.UTC)
		return at.In(cmp.Or(zone, at.Location())), err
	case zone == nil:
		return time.Time{}, fmt.Errorf("%q needs an offset such as +02:00, or a timezone such as Europe/Paris", text)
	}
	return time.ParseInLocation(time.DateTime, clock, zone)
}

// parseShare refuses a bare number, which could be in the tests' points or in the gradebook's.
func parseShare(text string) (percent float64, _ error) {
	if m := shareText.FindStringSubmatch(text); m != nil {
		part, _ := strconv.ParseFloat(m[1], 64)
		if whole, _ := strconv.ParseFloat(cmp.Or(m[2], "100"), 64); whole > 0 {
			return 100 * part / whole, nil
		}
	}
	return 0, fmt.Errorf("%q is not a share of the maximum such as 12.5%% or 8/10", text)
}

func parseGrace(text string) (time.Duration, error) {
	if grace, err := time.ParseDuration(text); err == nil && grace >= 0 {
		return grace, nil
	}
	return 0, fmt.Errorf("%q is not a length of time such as 15m or 2h", text)
}

func parseYes(text string) (yes bool, _ error) {
	if yaml.Unmarshal([]byte(text), &yes) != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return yes, nil
}
