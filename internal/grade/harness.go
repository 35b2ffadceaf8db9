package grade

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/grade/unit"
	"github.com/sandtrail/sandtrail/job"
)

const defaultTestTimeout = job.Duration(5 * time.Second)

// Harness is a teacher's files, and the job that tests a submission with them.
type Harness struct {
	name      string
	languages Languages
	// suite is nil if the tests are run by the teacher's own command.
	suite *unit.Suite
	// Job has the files, and the command and the rest that the caller gave.
	Job job.Job
	// FileName, if set, is the name under which a submission of one file is saved.
	FileName string
}

// Framework chooses a built-in test runner. With no Name, the job's own command runs the tests.
type Framework struct {
	Name string
	// TestTimeout is the CPU time for each test that sets none itself.
	TestTimeout job.Duration
}

// OpenHarness reads a folder or an archive. The runtime is the preferred one, or else that of the framework or the files.
func OpenHarness(name string, l Languages, j job.Job, f Framework) (*Harness, error) {
	t, _, err := openTree(name, true)
	if err == nil {
		t.withhold(name, l.Withheld)
		j.Files, err = l.read(t)
	}
	if err != nil {
		return nil, err
	}
	h := &Harness{name: baseName(name), languages: l}
	runtime, _, err := l.sources(t.paths())
	if f.Name != "" {
		if h.suite, err = unit.NewSuite(f.Name, j.Files, cmp.Or(f.TestTimeout, defaultTestTimeout)); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		runtime = h.suite.Runtime()
		j.Limits.Memory = j.Limits.WithDefaults(l.Runtimes[cmp.Or(l.Preferred, runtime)].Limits).Memory
	}
	if j.Runtime = cmp.Or(l.Preferred, runtime); err != nil && j.Runtime+j.Image == "" {
		return nil, fmt.Errorf("%s: %w; give --runtime", name, err)
	}
	h.Job = j
	return h, j.Validate()
}

// Assign makes a job for each submission. With a framework, FixTests must have been called.
func (h *Harness) Assign(submissions []Submission) Assignment {
	shared := job.Job{Limits: h.Job.Limits, Checker: h.Job.Checker}
	if h.suite != nil {
		shared.Limits = h.suite.Limits(h.Job.Limits)
	}
	return assign(h.name, shared, h.languages, submissions, func(_ Submission, files map[string]string, e *Entry) error {
		j, flags, err := h.job(files)
		e.Job, e.flags, e.finish = j, append(e.flags, flags...), h.finish
		return err
	})
}

// job returns the job that tests some files, and what was ignored or guessed about them. The harness's files replace those
// of the same name.
func (h *Harness) job(files map[string]string) (j job.Job, flags []string, err error) {
	contents := slices.Collect(maps.Values(files))
	if !slices.ContainsFunc(contents, func(content string) bool { return strings.TrimSpace(content) != "" }) {
		return j, nil, errors.New("it is empty")
	} else if h.FileName != "" && len(files) == 1 {
		files = map[string]string{h.FileName: contents[0]}
	}
	if h.suite != nil {
		j, flags = h.suite.Job(h.Job, files)
		return j, flags, nil
	}
	maps.Copy(files, h.Job.Files)
	j = h.Job
	j.Files = files
	return j, nil, nil
}

func (h *Harness) finish(row *Row, result job.Result) {
	row.Flags, row.hidden = slices.Concat(row.Flags, result.Notices), map[string]bool{}
	if h.suite != nil {
		row.hidden = h.suite.Hidden()
		return
	}
	// A JUnit report does not give a test's file, but the test's name has that of its module or class.
	hiddenStems := map[string]bool{}
	for name := range h.Job.Files {
		if unit.InHiddenFolder(name) && h.languages.runtimeOf(name) != "" {
			hiddenStems[stem(name)] = true
		}
	}
	for _, t := range row.Tests {
		parts := strings.FieldsFunc(t.Name, func(r rune) bool { return strings.ContainsRune("./$:", r) })
		row.hidden[t.Name] = unit.InHiddenFolder(strings.Join(parts, "/")) || slices.ContainsFunc(parts, func(part string) bool { return hiddenStems[part] })
	}
}
