// Package dataset reads the data sets on which models are evaluated, and the models' samples, and makes a job of each
// sample. It runs none of their code: that happens only in boxes.
package dataset

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// Set is a file of problems. It must be closed once its jobs have been submitted.
type Set struct {
	name string
	// byID has nil for a problem that was not wanted.
	byID map[string]*problem
	// testData is on disk, since a data set may have gigabytes of it.
	testData *spool.Spool
	// unrun counts problems by what a note says of their tests.
	unrun map[string]int
}

// Options are the choices that hold for all jobs.
type Options struct {
	Runtime string
	// DataRuntime, if set, is used in place of Runtime for code that needs numpy or another package of python-data.
	DataRuntime string
	// TimeLimit and Memory, if set, replace the data set's own.
	TimeLimit job.Duration
	Memory    job.Size
}

// problem is one task, of any data set.
type problem struct {
	// prompt is the code that a completion continues. It is nil if the problem should have one and does not.
	prompt *string
	// promptIsOptional says that only a completion that starts indented continues the prompt.
	promptIsOptional bool
	// entryPoints has the functions that the tests may call. It is empty for a program that reads its input.
	entryPoints []string
	// tests is nil if there are none to run.
	tests tests
}

// tests are a problem's tests, in the form of one kind of data set.
type tests interface {
	job(task, source string, o Options) (Job, error)
}

// Job is a sample's job, and what is needed to read its result.
type Job struct {
	job.Job
	// PrintsFailure says that the job's standard output, and not its message, explains a wrong answer.
	PrintsFailure bool
	// HasPlus says that the job's first test is EvalPlus's base suite, and that only AC passes the plus suite.
	HasPlus bool
}

// identifiers are the names that data sets give to a problem's id.
type identifiers struct {
	TaskID     taskID `json:"task_id"`
	ProblemID  taskID `json:"problem_id"`
	QuestionID taskID `json:"question_id"`
	ID         taskID `json:"id"`
}

func (i identifiers) id() string { return string(cmp.Or(i.TaskID, i.ProblemID, i.QuestionID, i.ID)) }

// problemRecord has the fields of all the data sets. Those that are present tell which one it is.
type problemRecord struct {
	identifiers
	Prompt     *string `json:"prompt"`
	Test       string  `json:"test"`
	EntryPoint string  `json:"entry_point"`

	BaseInput         json.RawMessage `json:"base_input"`
	PlusInput         json.RawMessage `json:"plus_input"`
	CanonicalSolution *string         `json:"canonical_solution"`
	Tolerance         float64         `json:"atol"`
	Assertion         filled          `json:"assertion"`

	TestList          []string `json:"test_list"`
	TestImports       []string `json:"test_imports"`
	TestSetupCode     string   `json:"test_setup_code"`
	ChallengeTestList filled   `json:"challenge_test_list"`

	StarterCode string          `json:"starter_code"`
	InputOutput json.RawMessage `json:"input_output"`

	PublicTestCases json.RawMessage `json:"public_test_cases"`
	// PrivateTestCases is a pickle, so it is never decoded.
	PrivateTestCases filled          `json:"private_test_cases"`
	Metadata         json.RawMessage `json:"metadata"`
}

// Open reads and checks all problems of a file, and keeps those whose ids are wanted.
func Open(name string, wanted map[string]bool) (*Set, error) {
	s := &Set{name: name, byID: map[string]*problem{}, unrun: map[string]int{}, testData: spool.New("", 0)}
	for r, err := range records(name) {
		if err == nil {
			if err = s.add(r.text, wanted); err != nil {
				err = fmt.Errorf("%s: %w; a problem is a folder, a zip, or JSON Lines of tasks", r.place, err)
			}
		}
		if err != nil {
			s.Close()
			return nil, err
		}
	}
	if len(s.byID) == 0 {
		return nil, fmt.Errorf("%s holds no problems", name)
	}
	return s, nil
}

// keepFunc stores a piece of test data.
type keepFunc func(data []byte) (*job.Blob, error)

func (s *Set) add(text []byte, wanted map[string]bool) error {
	var r problemRecord
	if err := unmarshal(text, &r); err != nil {
		return err
	}
	id := r.id()
	if id == "" {
		return errors.New("a problem needs task_id, problem_id or question_id")
	} else if _, repeated := s.byID[id]; repeated {
		return fmt.Errorf("the task_id %.100q is given twice", id)
	}
	keep := s.keep
	if !wanted[id] {
		keep = func([]byte) (*job.Blob, error) { return nil, nil }
	}
	p, err := s.read(r, keep)
	if err != nil {
		return err
	} else if p.tests == nil {
		s.unrun["no tests that can be run, so their samples are skipped"]++
	}
	if s.byID[id] = nil; wanted[id] {
		s.byID[id] = &p
	}
	return nil
}

// read chooses a record's data set, and counts the fields of tests that it leaves unused.
func (s *Set) read(r problemRecord, keep keepFunc) (p problem, err error) {
	unused := map[string]bool{
		"test": r.Test != "", "assertion": bool(r.Assertion), "test_list": len(r.TestList) > 0, "challenge_test_list": bool(r.ChallengeTestList),
		"input_output": isFilled(r.InputOutput), "public_test_cases": isFilled(r.PublicTestCases), "private_test_cases": bool(r.PrivateTestCases),
	}
	reason := ""
	switch {
	case isGiven(r.BaseInput) || isGiven(r.PlusInput):
		p, err = readEvalPlus(r, keep)
		reason = "; as in EvalPlus, base_input is run in their place"
	case r.Test != "" && r.EntryPoint != "":
		p, unused["test"] = readHumanEval(r), false
	case r.TestList != nil:
		p, unused["test_list"] = readMBPP(r), false
	case r.PublicTestCases != nil:
		p, err = readLiveCodeBench(r, keep)
		unused["public_test_cases"], reason = false, "; the score is that of the public cases alone"
	case r.InputOutput != nil:
		p, err = readAPPS(r, keep)
		unused["input_output"] = false
	default:
		err = errors.New("a problem needs test and entry_point, or else base_input, test_list, input_output or public_test_cases")
	}
	for field, present := range unused {
		if present {
			s.unrun[fmt.Sprintf("tests in the field %q, which are not run%s", field, reason)]++
		}
	}
	return p, err
}

func isGiven(value json.RawMessage) bool { return value != nil && string(value) != "null" }

func isFilled(value json.RawMessage) bool {
	var f filled
	_ = f.UnmarshalJSON(value) // It takes any value.
	return bool(f)
}

// Len is the number of problems in the file.
func (s *Set) Len() int { return len(s.byID) }

// Notes says which tests of the file are not run.
func (s *Set) Notes() (notes []string) {
	for _, what := range slices.Sorted(maps.Keys(s.unrun)) {
		notes = append(notes, fmt.Sprintf("%d of the %d problems have %s", s.unrun[what], s.Len(), what))
	}
	return notes
}

// Close frees the test data.
func (s *Set) Close() { s.testData.Close() }

func (s *Set) keep(data []byte) (*job.Blob, error) {
	section, hash, err := s.testData.Add(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("keep the test data: %w", err)
	}
	return &job.Blob{SHA256: hash, Size: section.Size(), Open: section.Open}, nil
}
