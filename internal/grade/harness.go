package grade

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// Harness is a teacher's files, and the job that tests a submission with them.
type Harness struct {
	name      string
	languages Languages
	// Job has the files, and the command and the rest that the caller gave.
	Job job.Job
	// FileName, if set, is the name under which a submission of one file is saved.
	FileName string
}

// OpenHarness reads a folder or an archive. The runtime is the preferred one, or else that of the files.
func OpenHarness(name string, l Languages, j job.Job) (*Harness, error) {
	t, _, err := openTree(name, true)
	if err == nil {
		t.withhold(name, l.Withheld)
		j.Files, err = l.read(t)
	}
	if err != nil {
		return nil, err
	}
	runtime, _, err := l.sources(t.paths())
	if j.Runtime = cmp.Or(l.Preferred, runtime); err != nil && j.Runtime+j.Image == "" {
		return nil, fmt.Errorf("%s: %w; give --runtime", name, err)
	}
	return &Harness{name: baseName(name), languages: l, Job: j}, j.Validate()
}

// Assign makes a job for each submission. The harness's files replace the submission's files of the same name.
func (h *Harness) Assign(submissions []Submission) Assignment {
	shared := job.Job{Limits: h.Job.Limits, Checker: h.Job.Checker}
	return assign(h.name, shared, h.languages, submissions, func(_ Submission, files map[string]string, e *Entry) error {
		contents := slices.Collect(maps.Values(files))
		if !slices.ContainsFunc(contents, func(content string) bool { return strings.TrimSpace(content) != "" }) {
			return errors.New("it is empty")
		} else if h.FileName != "" && len(files) == 1 {
			files = map[string]string{h.FileName: contents[0]}
		}
		maps.Copy(files, h.Job.Files)
		e.Job = h.Job
		e.Job.Files = files
		return nil
	})
}
