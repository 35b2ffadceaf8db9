package grade

import (
	"fmt"
	"os"

	"github.com/sandtrail/sandtrail/internal/grade/dataset"
	"github.com/sandtrail/sandtrail/job"
)

// IsTaskFile reports whether a problem is a file of tasks, and not a folder or an archive.
func IsTaskFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.IsDir() && !isArchive(name)
}

// Evaluation is a model's samples, and the data set's problems that they answer. It must be closed.
type Evaluation struct {
	*dataset.Set
	// Notes say which tests are not run, and which samples were not plain code.
	Notes []string

	name    string
	files   []string
	options dataset.Options
}

// OpenEvaluation reads and checks a file of problems and files of samples. It does not need a connection to the fleet.
func OpenEvaluation(problems string, files []string, options dataset.Options) (*Evaluation, error) {
	wanted := map[string]bool{}
	// An error among the samples comes up again below, after any among the problems.
	for sample := range dataset.Samples(files) {
		wanted[sample.Task] = true
	}
	set, err := dataset.Open(problems, wanted)
	if err != nil {
		return nil, err
	}
	e := &Evaluation{Set: set, Notes: set.Notes(), name: baseName(problems), files: files, options: options}
	var all, fenced, empty int
	for sample, err := range dataset.Samples(files) {
		if err != nil {
			set.Close()
			return nil, err
		}
		program, _ := set.Program(sample) // A sample that has none gets a row that says why.
		if all++; program.Fenced {
			fenced++
		}
		if program.Empty {
			empty++
		}
	}
	if fenced > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf("the code of %d of the %d samples was taken out of Markdown fences", fenced, all))
	}
	if empty > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf("%d of the %d samples are null or empty, and count as failures", empty, all))
	}
	return e, nil
}

// Assign makes a job for each sample; RunReferences comes first. The files are read again on each pass over the
// entries, so the samples need not fit in memory.
func (e *Evaluation) Assign() Assignment {
	return Assignment{Problem: e.name, scope: e.files, entries: func(yield func(Entry, error) bool) {
		for sample, err := range dataset.Samples(e.files) {
			if !yield(e.entry(sample), err) {
				return
			}
		}
	}}
}

func (e *Evaluation) entry(sample dataset.Sample) Entry {
	program, err := e.Program(sample)
	if err != nil {
		return Entry{Name: sample.Name, skipErr: err}
	}
	j, err := program.Job(e.options)
	// The row outlives the job, so its function must not hold on to the job.
	printsFailure, hasPlus := j.PrintsFailure, j.HasPlus
	finish := func(r *Row, result job.Result) {
		if printsFailure && r.Verdict == job.WrongAnswer && len(r.Tests) > 0 {
			r.Tests[0].Message = dataset.Failure(result)
			r.Message = fmt.Sprintf("test %s: %s", r.Tests[0].Name, r.Tests[0].Message)
		}
		if hasPlus && r.Verdict != job.JudgeError {
			r.BasePassed, r.PlusPassed = new(r.passed() > 0), new(r.Verdict == job.Accepted)
		}
	}
	return Entry{Name: sample.Name, Job: j.Job, skipErr: err, task: sample.Task, codeHash: hexSum(j.Code), finish: finish}
}
