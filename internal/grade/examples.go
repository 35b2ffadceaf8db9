package grade

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/job"
)

// requirements is an entry of submissions.yaml. Its other keys are globs for tests, each with requirements of its own.
type requirements struct {
	Language, Entrypoint string
	Authors              yaml.Node
	ModelSolution        bool `yaml:"model_solution"`
	Permitted, Required  words
	Score                scoreRange
	Message              string
	UseForTimeLimit      string                  `yaml:"use_for_time_limit"`
	Tests                map[string]requirements `yaml:",inline"`
}

func (q *requirements) UnmarshalYAML(node *yaml.Node) error {
	type fields requirements
	if node.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: the key is none of language, entrypoint, authors, model_solution, permitted, required, score, message and "+
			"use_for_time_limit, so it must be a glob with such keys beneath it", node.Line)
	}
	return node.Decode((*fields)(q))
}

// scoreRange is one score, or the least and the most.
type scoreRange []float64

func (s *scoreRange) UnmarshalYAML(node *yaml.Node) error {
	var one float64
	if node.Decode(&one) == nil {
		*s = scoreRange{one, one}
	} else if node.Decode((*[]float64)(s)) != nil || len(*s) != 2 {
		return fmt.Errorf("line %d: score must be a number, or a list of two", node.Line)
	}
	return nil
}

func readVerdicts(names words) (verdicts []job.Verdict, err error) {
	for _, name := range names {
		v := job.Verdict(strings.ToUpper(name))
		if !slices.Contains([]job.Verdict{accepted, wrong, slow, crashed}, v) {
			return nil, fmt.Errorf("%.40q is not AC, WA, TLE or RTE", name)
		}
		verdicts = append(verdicts, v)
	}
	return verdicts, nil
}

// over returns the rules that these requirements make. base has what they leave out.
func (q requirements) over(base rule) ([]rule, error) {
	permitted, permittedErr := readVerdicts(q.Permitted)
	required, requiredErr := readVerdicts(q.Required)
	if err := cmp.Or(permittedErr, requiredErr); err != nil {
		return nil, err
	}
	if permitted != nil {
		base.permitted = permitted
	}
	if required != nil {
		base.required = required
	}
	base.score, base.message = q.Score, q.Message
	var further []rule
	switch strings.ToLower(q.UseForTimeLimit) {
	case "", "true":
	case "false":
		base.untimed = true
	case "lower":
		further = []rule{{tests: base.tests, permitted: []job.Verdict{accepted, wrong, crashed}}}
	case "upper":
		further = []rule{{tests: base.tests, required: []job.Verdict{slow}}}
	default:
		return nil, errors.New("use_for_time_limit must be true, false, lower or upper")
	}
	if base.permitted == nil && base.required == nil && base.score == nil && base.message == "" {
		return further, nil
	}
	return append(further, base), nil
}

// rules returns those for all of the problem's tests, and for the ones that its globs name.
func (q requirements) rules(base rule, tests []job.Test) ([]rule, error) {
	all, err := q.over(base)
	if err != nil {
		return nil, err
	}
	for _, pattern := range slices.Sorted(maps.Keys(q.Tests)) {
		inner, scope := q.Tests[pattern], rule{tests: strings.TrimSuffix(pattern, "/")}
		more, err := inner.over(scope)
		if len(inner.Tests) > 0 {
			err = fmt.Errorf("%s is not a requirement", slices.Min(slices.Collect(maps.Keys(inner.Tests))))
		} else if !glob.Valid(scope.tests) || !slices.ContainsFunc(tests, func(t job.Test) bool { return scope.covers(t.Name) }) {
			err = errors.New("it is neither a requirement nor a glob that matches a test")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pattern, err)
		}
		all = append(all, more...)
	}
	return all, nil
}

// readExamples finds the package's own submissions, and what is expected of each.
func (p *Problem) readExamples(name string) error {
	own, where := p.files.under("submissions"), path.Join(name, "submissions/submissions.yaml")
	var given map[string]requirements
	if err := readYAML(own, "submissions.yaml", &given); err != nil {
		return err
	}
	labels, used := own.children(), map[string]bool{}
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		if own.has(label) {
			continue
		}
		for _, s := range splitSubmissions(path.Join(name, "submissions", label), labels[label]) {
			s.expectation = expectation{label: label, legacy: p.legacy, groups: p.Job.Groups}
			if err := p.applyRequirements(&s, given, used); err != nil {
				return fmt.Errorf("%s: %w", where, err)
			}
			p.Examples = append(p.Examples, s)
		}
	}
	for _, pattern := range slices.Sorted(maps.Keys(given)) {
		if !used[pattern] {
			p.note("%s: %s matches no submission", where, pattern)
		}
	}
	return nil
}

// applyRequirements gives a submission the rule of its folder, and all the entries that match it, which it marks as used.
func (p *Problem) applyRequirements(s *Submission, given map[string]requirements, used map[string]bool) error {
	label := s.expectation.label
	matching := map[string]requirements{label: {}}
	for pattern, q := range given {
		if glob.Valid(pattern) && matchesOrContains(strings.TrimSuffix(pattern, "/"), path.Join(label, path.Base(s.Name))) {
			matching[pattern], used[pattern] = q, true
		}
	}
	for _, pattern := range slices.Sorted(maps.Keys(matching)) {
		// An entry with the folder's own name changes the folder's rule, and any other adds to it.
		q, base := matching[pattern], rule{}
		if pattern == label {
			if base = folderRules[label]; p.legacy && base.permitted != nil {
				base.permitted = slices.Concat(base.permitted, legacyPermitted[label])
			}
		}
		rules, err := q.rules(base, p.Job.Tests)
		if err != nil {
			return fmt.Errorf("%s: %w", pattern, err)
		}
		s.expectation.rules = append(s.expectation.rules, rules...)
		s.language, s.entryPoint = cmp.Or(q.Language, s.language), cmp.Or(q.Entrypoint, s.entryPoint)
	}
	return nil
}
