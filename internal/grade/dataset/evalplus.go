package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// These are EvalPlus's own: the least time that a call gets, and the most that a suite does.
	callTimeLimit  = job.Duration(time.Second)
	suiteTimeLimit = job.Duration(62 * time.Second)

	referenceTimeLimit = job.Duration(5 * time.Minute)
	// EvalPlus allows largeMemory to all. A worker sets a job's limit aside, so only the problems that need it get it.
	usualMemory = job.GiB
	largeMemory = 4 * job.GiB
	maxOutput   = 64 * job.MiB
)

var (
	referenceFiles         = modules("evalplus_reference", "mbpp_inputs", "running", "digests", "values")
	evalPlusSampleFiles    = modules("evalplus_sample", "running", "digests", "values")
	evalPlusValidatorFiles = modules("evalplus_rules", "values")
	evalPlusValidator      = module("evalplus_validator")

	suites = []string{"base", "plus"}

	// oracles names the rule of evalplus_rules.py for each problem that has more than one right answer, by data set
	// and function.
	oracles = map[string]string{
		"humaneval/find_zero": "root",

		"mbpp/are_equivalent": "anything", "mbpp/sum_div": "or_zero",
		"mbpp/surface_Area": "or_pyramid_by_height", "mbpp/digit_distance_nums": "or_padded_digits",

		"mbpp/check_str": "not_none", "mbpp/text_match_three": "not_none", "mbpp/text_starta_endb": "not_none",

		"mbpp/Diff": "set", "mbpp/common_in_nested_lists": "set", "mbpp/extract_singly": "set", "mbpp/find_char_long": "set",
		"mbpp/find_dissimilar": "set", "mbpp/intersection_array": "set", "mbpp/larg_nnum": "set", "mbpp/similar_elements": "set",
	}
)

// evalPlusTests are inputs, whose answers come from a run of the reference solution.
type evalPlusTests struct {
	// reference is the solution's source, and referenceCode the program that runs it on inputs.
	reference, referenceCode string
	inputs                   *job.Blob

	// Set.Answer fills in either suites and memory, or err.
	suites []job.Test
	memory job.Size
	err    error
}

func readEvalPlus(r problemRecord, keep keepFunc) (problem, error) {
	if r.EntryPoint == "" || r.CanonicalSolution == nil || r.Prompt == nil {
		return problem{}, errors.New("an EvalPlus problem needs prompt, entry_point and canonical_solution")
	}
	baseCount, baseErr := countInputs("base_input", r.BaseInput)
	plusCount, plusErr := countInputs("plus_input", r.PlusInput)
	if err := cmp.Or(baseErr, plusErr); err != nil || baseCount+plusCount == 0 {
		return problem{}, err
	}
	dataSet, number, _ := strings.Cut(strings.ToLower(r.id()), "/")
	mbppTask := 0
	if dataSet == "mbpp" {
		mbppTask, _ = strconv.Atoi(number) // A task without a number needs no conversion of its inputs.
	}
	t := &evalPlusTests{reference: *r.Prompt + *r.CanonicalSolution, err: errors.New("the reference solution has not run")}
	t.referenceCode = callMain("evalplus_reference", literal(t.reference), literal(r.EntryPoint), literal(oracles[dataSet+"/"+r.EntryPoint]), strconv.Itoa(mbppTask))
	var err error
	t.inputs, err = keep(fmt.Appendf(nil, `{"atol": %v, "base": %s, "plus": %s}`, r.Tolerance, pythonValue(r.BaseInput), pythonValue(r.PlusInput)))
	return problem{prompt: r.Prompt, entryPoints: []string{r.EntryPoint}, tests: t}, err
}

func countInputs(field string, value json.RawMessage) (int, error) {
	var inputs [][]filled
	// MBPP+ has an empty object in place of an empty list.
	if !isGiven(value) || string(value) != "{}" && json.Unmarshal(value, &inputs) != nil {
		return 0, fmt.Errorf("%s must be a list that has a list of arguments for each test", field)
	}
	return len(inputs), nil
}

// Unanswered returns the ids of the problems whose reference solution must run before their samples can.
func (s *Set) Unanswered() (tasks []string) {
	for _, task := range slices.Sorted(maps.Keys(s.byID)) {
		if p := s.byID[task]; p != nil {
			if t, ok := p.tests.(*evalPlusTests); ok && t.suites == nil {
				tasks = append(tasks, task)
			}
		}
	}
	return tasks
}

func (s *Set) evalPlus(task string) *evalPlusTests { return s.byID[task].tests.(*evalPlusTests) }

// ReferenceJob returns the job that runs the reference solution of an Unanswered problem.
func (s *Set) ReferenceJob(task string, o Options) job.Job {
	t := s.evalPlus(task)
	return job.Job{
		Runtime: o.runtimeFor(t.reference), Code: t.referenceCode, Files: referenceFiles, StdinBlob: t.inputs, Outputs: []string{"*.in", "*.ans"},
		Limits: job.Limits{CPU: referenceTimeLimit, Wall: job.GradedWall(referenceTimeLimit), Memory: cmp.Or(o.Memory, t.memory, usualMemory)},
	}
}

// Answer takes the result of a problem's ReferenceJob. It reports whether that job is to be made and run again, with
// more memory. The result's blobs must stay readable until the samples have been submitted.
func (s *Set) Answer(task string, result job.Result, o Options) (again bool) {
	t := s.evalPlus(task)
	if result.Status == job.OutOfMemory && o.Memory == 0 && t.memory != largeMemory {
		t.memory = largeMemory
		return true
	} else if result.Status != job.Succeeded {
		cause := strings.TrimSuffix(fmt.Sprintf("%s: %.500s", result.Message, strings.TrimSpace(result.Stderr)), ": ")
		t.err = fmt.Errorf("the reference solution of %s failed in job %s: %s", task, result.ID, cause)
		return false
	}
	files := result.AllFiles()
	for _, suite := range suites {
		inputs, answers := files[suite+".in"], files[suite+".ans"]
		if inputs.Size == 0 || answers.Size == 0 {
			t.suites, t.err = nil, fmt.Errorf("the reference solution of %s left no answers in job %s", task, result.ID)
			return false
		}
		t.suites = append(t.suites, job.Test{Name: suite, StdinBlob: &inputs, ExpectedBlob: &answers})
	}
	if t.err = nil; result.Usage != nil && 4*job.Size(result.Usage.MemoryBytes) > usualMemory {
		t.memory = largeMemory
	}
	return false
}

func (t *evalPlusTests) job(task, source string, o Options) (Job, error) {
	perCall := cmp.Or(o.TimeLimit, callTimeLimit)
	return Job{Job: job.Job{
		Code: taskComment(task) + callMain("evalplus_sample", literal(source)), Files: evalPlusSampleFiles, Tests: t.suites,
		Args: []string{fmt.Sprint(time.Duration(perCall).Seconds())},
		Checker: job.Checker{StopOnFailure: true, Program: &job.Validator{
			Runtime: o.Runtime, Code: evalPlusValidator, Files: evalPlusValidatorFiles,
		}},
		Limits: job.Limits{CPU: max(suiteTimeLimit, perCall), Memory: cmp.Or(o.Memory, t.memory, usualMemory), Output: maxOutput},
	}, HasPlus: true}, t.err
}
