package grade

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// SampleTimeLimit is the CPU time that a sample has unless told otherwise.
const SampleTimeLimit = job.Duration(3 * time.Second)

// driver is the Python program that runs a sample and then its tests. It prints the word from its standard input only
// after the tests return, so a sample that exits early does not pass. The sample's own output is discarded.
const driver = `import os, sys
def grade(sample, tests):
    word, out = sys.stdin.read(), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    module = sys.modules["sample"] = type(sys)("sample")
    write, leave = os.write, os._exit
    try:
        exec(compile(sample + "\n" + tests, "sample.py", "exec"), module.__dict__)
    except AssertionError:
        word = "a_failed_assertion"
    write(out, word.encode())
    leave(0)
grade(%s, %s)
`

// taskID is a string, or a number as some data sets have it.
type taskID string

func (id *taskID) UnmarshalJSON(data []byte) error {
	if data[0] >= '0' && data[0] <= '9' {
		*id = taskID(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(id))
}

type task struct {
	ID         taskID  `json:"task_id"`
	Prompt     *string `json:"prompt"`
	Test       string  `json:"test"`
	EntryPoint string  `json:"entry_point"`
}

// sample has a completion, which follows its task's prompt, or a solution, which stands alone.
type sample struct {
	Task       taskID  `json:"task_id"`
	Completion *string `json:"completion"`
	Solution   *string `json:"solution"`
}

// IsTaskFile reports whether a problem is a file of tasks, and not a folder or an archive.
func IsTaskFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.IsDir() && !isArchive(name)
}

// Tasks is HumanEval-style problems, by id.
type Tasks struct {
	name string
	byID map[taskID]task
}

// OpenTasks reads JSON Lines, gzipped or not.
func OpenTasks(name string) (*Tasks, error) {
	tasks := &Tasks{name: name, byID: map[taskID]task{}}
	for l, err := range lines(name) {
		if err != nil {
			return nil, err
		}
		var t task
		err = json.Unmarshal(l.text, &t)
		if _, repeated := tasks.byID[t.ID]; err == nil && (t.ID == "" || t.Test == "" || t.EntryPoint == "") {
			err = errors.New("a problem needs task_id, test and entry_point")
		} else if err == nil && repeated {
			err = fmt.Errorf("the task_id %q is given twice", t.ID)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w; a problem is a folder, a zip, or JSON Lines of tasks", l.place, err)
		}
		tasks.byID[t.ID] = t
	}
	if len(tasks.byID) == 0 {
		return nil, fmt.Errorf("%s holds no problems", name)
	}
	return tasks, nil
}

// Len is the number of tasks.
func (t *Tasks) Len() int { return len(t.byID) }

// Assign makes a job for each sample in the files. The files are read again on each pass over the entries, so the
// samples need not fit in memory.
func (t *Tasks) Assign(files []string, runtime string, limits job.Limits) Assignment {
	return Assignment{Problem: baseName(t.name), Shared: job.Job{Limits: limits}, scope: files, entries: func(yield func(Entry, error) bool) {
		for _, name := range files {
			first := true
			for l, err := range lines(name) {
				e := Entry{Name: l.place}
				if err == nil && first && (l.text[0] != '{' || !json.Valid(l.text)) {
					err = fmt.Errorf("%s: the file must be JSON Lines, with one sample's object on each line", l.place)
				}
				if first = false; err == nil {
					e.skipErr = t.fill(&e, l.text, runtime)
				}
				if !yield(e, err) || err != nil {
					return
				}
			}
		}
	}}
}

func (t *Tasks) fill(e *Entry, line []byte, runtime string) error {
	var s sample
	if err := json.Unmarshal(line, &s); err != nil {
		return fmt.Errorf("it is not a sample: %w", err)
	}
	problem, known := t.byID[s.Task]
	switch {
	case !known:
		return fmt.Errorf("%s has no task_id %.100q", t.name, s.Task)
	case s.Solution == nil && s.Completion == nil:
		return errors.New("it has no completion")
	case s.Solution == nil && problem.Prompt == nil:
		return fmt.Errorf("its problem in %s has no prompt to complete", t.name)
	case s.Solution == nil:
		s.Solution = new(*problem.Prompt + *s.Completion)
	}
	// A JSON string, as Go writes it, is a Python string too.
	source, _ := json.Marshal(*s.Solution)
	tests, _ := json.Marshal(problem.Test + "\ncheck(" + problem.EntryPoint + ")\n")
	code := fmt.Sprintf(driver, source, tests)
	e.task, e.codeHash = string(s.Task), hexSum(code)
	word := "the_tests_to_pass_" + e.codeHash[:12]
	e.Job = job.Job{Runtime: runtime, Code: code, Tests: []job.Test{{Name: e.task, Stdin: word, Expected: word}}}
	return nil
}
