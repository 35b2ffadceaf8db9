package grade

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/grade/course"
	"github.com/sandtrail/sandtrail/job"
)

// Assignment is a problem, and the entries to grade on it.
type Assignment struct {
	Problem string
	// Shared has the limits, image, packages, labels and priority of every job, and the tests of those without their own.
	Shared job.Job
	// Timed has the rows from which the time limit was inferred. Their jobs differ from this assignment's only in that
	// limit and in stopping at a failure.
	Timed []Row
	// Class is set if the entries are a class's work. Skipped work is then put on the record too.
	Class *Class
	// entries can be ranged over more than once, so that they need not all be in memory.
	entries iter.Seq2[Entry, error]
	// scope is added to the hash in the "grading" label. It narrows the search for earlier results when there may be
	// very many.
	scope []string
}

// Entry is one submission's job, or the reason that it has none.
type Entry struct {
	Name           string
	Job            job.Job
	skipErr        error
	task, codeHash string
	// program is a hash of Job. It is set only for a problem's submissions.
	program     string
	expectation expectation
	// scoreLimit, if set, is the score above which the problem's validator is at fault.
	scoreLimit *float64
	// entry and flags become those of the Row.
	entry string
	flags []string
	work  course.Work
	// finish, if set, completes the row once it has its result.
	finish func(*Row, job.Result)
}

// assign builds an Assignment. It reads each submission's files, and calls fill to turn them into a job.
func assign(problem string, shared job.Job, l Languages, all []Submission, fill func(Submission, map[string]string, *Entry) error) Assignment {
	return Assignment{Problem: problem, Shared: shared, entries: func(yield func(Entry, error) bool) {
		for _, s := range all {
			e := Entry{Name: strings.ToValidUTF8(s.Name, "\uFFFD"), flags: slices.Clone(s.flags), work: s.work}
			files, flags, err := s.read(l)
			if e.flags, e.skipErr = append(e.flags, flags...), err; err == nil {
				e.codeHash = l.codeHash(files)
				e.skipErr = fill(s, files, &e)
			}
			if !yield(e, nil) {
				return
			}
		}
	}}
}

func hexSum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// digest hashes values that JSON can hold.
func digest[T any](value T) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(value)
	return fmt.Sprintf("%x", sum.Sum(nil)[:16])
}
