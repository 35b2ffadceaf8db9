package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// The time limits of the data sets' own runners, for each test.
const (
	appsTimeLimit          = job.Duration(4 * time.Second)
	liveCodeBenchTimeLimit = job.Duration(6 * time.Second)
)

var (
	contestSampleFiles    = modules("contest_sample", "running", "values")
	contestValidatorFiles = modules("contest_validator", "values")
	// usesNP matches a use of the name under which APPS gives numpy to every sample.
	usesNP = regexp.MustCompile(`\bnp\.\w`)
)

// contestTests are inputs and answers, as APPS and LiveCodeBench have them. A validator compares the answers, so they
// never enter the sample's box.
type contestTests struct {
	// dataSet is the name by which the Python modules choose their rules.
	dataSet string
	// function is empty if the sample is a program that reads standard input.
	function  string
	timeLimit job.Duration
	cases     []job.Test
}

func readAPPS(r problemRecord, keep keepFunc) (problem, error) {
	var given struct {
		Inputs   []json.RawMessage `json:"inputs"`
		Outputs  []json.RawMessage `json:"outputs"`
		Function string            `json:"fn_name"`
	}
	if err := unmarshalNested("input_output", r.InputOutput, &given); err != nil {
		return problem{}, err
	} else if len(given.Inputs) != len(given.Outputs) {
		return problem{}, nil // One flawed problem among thousands is counted, and does not stop the others.
	}
	t := &contestTests{dataSet: "apps", function: given.Function, timeLimit: appsTimeLimit}
	for i := range given.Inputs {
		input, answer := pythonValue(given.Inputs[i]), pythonValue(given.Outputs[i])
		if t.function == "" {
			var inputErr, answerErr error
			input, inputErr = joinLines(given.Inputs[i])
			if answer, answerErr = joinLines(given.Outputs[i]); inputErr != nil || answerErr != nil {
				return problem{}, nil //nolint:nilerr // As above.
			}
		}
		if err := t.add(input, answer, keep); err != nil {
			return problem{}, err
		}
	}
	return t.problem(r.StarterCode), nil
}

// joinLines reads a text that is a string or a list of lines.
func joinLines(value json.RawMessage) ([]byte, error) {
	lines := make([]string, 1)
	err := json.Unmarshal(value, &lines[0])
	if err != nil {
		err = json.Unmarshal(value, &lines)
	}
	return []byte(strings.Join(lines, "\n")), err
}

func readLiveCodeBench(r problemRecord, keep keepFunc) (problem, error) {
	var cases []struct {
		Input  *string `json:"input"`
		Output *string `json:"output"`
		Type   string  `json:"testtype"`
	}
	var metadata struct {
		Function string `json:"func_name"`
	}
	if err := cmp.Or(unmarshalNested("public_test_cases", r.PublicTestCases, &cases), unmarshalNested("metadata", r.Metadata, &metadata)); err != nil {
		return problem{}, err
	}
	t := &contestTests{dataSet: "livecodebench", function: metadata.Function, timeLimit: liveCodeBenchTimeLimit}
	for i, c := range cases {
		var err error
		switch {
		case c.Input == nil || c.Output == nil:
			err = errors.New("it needs input and output")
		case c.Type == "functional" && t.function == "":
			err = errors.New("it is functional, so metadata needs func_name")
		case c.Type != "" && c.Type != "functional" && c.Type != "stdin":
			err = fmt.Errorf("its testtype is %.40q, not stdin or functional", c.Type)
		case t.function != "" && unmarshal([]byte(*c.Output), new(json.RawMessage)) != nil:
			err = errors.New("its output is not JSON, as a function's result must be")
		default:
			err = t.add([]byte(*c.Input), []byte(*c.Output), keep)
		}
		if err != nil {
			return problem{}, fmt.Errorf("public_test_cases[%d]: %w", i, err)
		}
	}
	return t.problem(r.StarterCode), nil
}

func (t *contestTests) add(input, answer []byte, keep keepFunc) error {
	stdin, inputErr := keep(input)
	expected, answerErr := keep(answer)
	t.cases = append(t.cases, job.Test{StdinBlob: stdin, ExpectedBlob: expected})
	return cmp.Or(inputErr, answerErr)
}

func (t *contestTests) problem(starterCode string) problem {
	// Starter code ends with the indentation of a body, which a completion brings itself.
	p := problem{prompt: new(strings.TrimRight(starterCode, " \t\r\n") + "\n"), promptIsOptional: true}
	if *p.prompt == "\n" {
		*p.prompt = ""
	}
	if t.function != "" {
		p.entryPoints = []string{t.function}
	}
	if len(t.cases) > 0 {
		p.tests = t
	}
	return p
}

func (t *contestTests) job(task, source string, o Options) (Job, error) {
	dataSet, function := literal(t.dataSet), literal(t.function)
	j := job.Job{
		Code: taskComment(task) + callMain("contest_sample", literal(source), dataSet, function), Files: contestSampleFiles, Tests: t.cases,
		Checker: job.Checker{StopOnFailure: true, Program: &job.Validator{
			Runtime: o.Runtime, Code: callMain("contest_validator", dataSet, function), Files: contestValidatorFiles,
		}},
		Limits: job.Limits{CPU: cmp.Or(o.TimeLimit, t.timeLimit), Memory: cmp.Or(o.Memory, usualMemory), Output: maxOutput},
	}
	if t.dataSet == "apps" && usesNP.MatchString(source) {
		j.Runtime = o.DataRuntime
	}
	return Job{Job: j}, nil
}
