// Package unit makes the jobs that run a teacher's pytest or JUnit tests on a submission.
//
// Each framework has a supervisor, which never runs the submission's code and alone holds the job's standard streams. It runs
// the tests in a child, starts another child if a test kills that one, and prints the report of job.Checker.StdoutReport.
//
// The supervisor gets the open tests from the file "plan", and the hidden ones from its standard input, which it reads only
// when the open tests are over. Both are lines of a kind and its fields, separated by tabs, with each field in base64:
//
//	harness PATH             a file of the teacher's
//	file PATH CONTENT        a hidden file, to be written
//	expected MODULE          a module of the reference solution, which may be named like a library
//	test ID NAME SECONDS     a test to run, by the framework's own id
//
// Its arguments are "list" or "grade", the default CPU time of a test in seconds, and the job's memory in bytes. With "list" it
// runs every test that it finds, and adds each one's id, weight, timeout and visibility to the report.
package unit

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// workFolder holds the submission with the harness laid over it. It is not the home folder, where tools look for settings.
	workFolder = "work/"
	// loadTime is the CPU time that a job has for compiling and importing, and restartTime what it has to recover from a test.
	loadTime, restartTime = time.Minute, 2 * time.Second
	// maxJobTime keeps a job with many tests within an operator's usual ceilings.
	maxJobTime = 10 * time.Minute
	// maxName leaves room within the length to which a report's names are cut.
	maxName = 200
)

// framework is what differs between test frameworks.
type framework struct {
	runtime, extension string
	// command starts the supervisor, which is among the runner's files.
	command string
	runner  map[string]string
	// arrange returns the files of a submission that the tests are to see, and says what it left out or changed.
	arrange func(s *Suite, files map[string]string) (map[string]string, []string)
}

var frameworks = map[string]framework{"pytest": pytest, "junit": junit}

// test is a line of the report of a reference solution.
type test struct {
	ID, Name string
	Weight   float64
	// Timeout is in seconds.
	Timeout float64
	Hidden  bool
}

// Suite is a teacher's tests. Its jobs list the tests until FixTests is called, and grade them after that.
type Suite struct {
	framework
	harness, reference map[string]string
	timeout            time.Duration
	tests              []test
}

// NewSuite returns the suite of a harness's files. timeout is the CPU time for each test that sets none itself.
func NewSuite(frameworkName string, harness map[string]string, timeout job.Duration) (*Suite, error) {
	f, known := frameworks[frameworkName]
	if !known {
		return nil, fmt.Errorf("there is no framework %q; there are junit and pytest", frameworkName)
	} else if len(withExtension(harness, f.extension)) == 0 {
		return nil, fmt.Errorf("it has no %s file, so it has no tests for %s", f.extension, frameworkName)
	}
	return &Suite{framework: f, harness: harness, timeout: time.Duration(timeout)}, nil
}

// Runtime is the framework's usual runtime.
func (s *Suite) Runtime() string { return s.runtime }

// SetReference gives the suite the solution by which it finds the code in a submission. fileName, if set, is the name of a
// solution of one file.
func (s *Suite) SetReference(files map[string]string, fileName string) error {
	if fileName != "" && len(files) == 1 {
		files = map[string]string{fileName: slices.Collect(maps.Values(files))[0]}
	}
	files = s.withUsualExtension(files)
	s.reference = files // Its own files must not be taken for look-alikes.
	kept, flags := s.arrange(s, files)
	if s.reference = kept; len(withExtension(kept, s.extension)) == 0 {
		// A solution inside the harness would replace every student's.
		return errors.New(strings.Join(append([]string{"it has no " + s.extension + " file to test"}, flags...), "; "))
	}
	return nil
}

// FixTests takes the list of tests from the standard output of the reference solution's job.
func (s *Suite) FixTests(report string) error {
	seen := map[string]int{}
	for line := range strings.Lines(report) {
		var t test
		if err := json.Unmarshal([]byte(line), &t); err != nil {
			return fmt.Errorf("read the report of the reference solution: %w", err)
		} else if t.Name == "" {
			continue
		}
		// The parameters in a hidden test's name would give its input away.
		plain, _, hasParameters := strings.Cut(t.Name, "[")
		if seen[plain]++; hasParameters && t.Hidden || len(t.Name) > maxName {
			t.Name = fmt.Sprintf("%.*s[#%d]", maxName, plain, seen[plain])
		}
		s.tests = append(s.tests, t)
	}
	if len(s.tests) == 0 {
		return fmt.Errorf("the report of the reference solution is empty: %.100q", report)
	}
	return nil
}

// Hidden has the names of the hidden tests.
func (s *Suite) Hidden() map[string]bool {
	hidden := map[string]bool{}
	for _, t := range s.tests {
		if t.Hidden {
			hidden[t.Name] = true
		}
	}
	return hidden
}

// Limits adds to the given limits a CPU limit for the whole job, in which every test can use up its own.
func (s *Suite) Limits(given job.Limits) job.Limits {
	total := loadTime.Seconds()
	for _, t := range s.tests {
		total += t.Timeout + restartTime.Seconds()
	}
	if s.tests == nil || total > maxJobTime.Seconds() {
		total = maxJobTime.Seconds()
	}
	if given.CPU == 0 {
		given.CPU = job.Duration(time.Duration(total) * time.Second)
	}
	return given
}

// Job returns j, which must have a memory limit, set up to test a submission. The flags say what was ignored or guessed.
func (s *Suite) Job(j job.Job, submission map[string]string) (_ job.Job, flags []string) {
	submission, flags = s.arrange(s, s.withUsualExtension(submission))
	j.Files = maps.Clone(s.runner)
	for name, content := range submission {
		j.Files[workFolder+name] = content
	}
	var open, hidden plan
	for _, name := range slices.Sorted(maps.Keys(s.harness)) {
		if InHiddenFolder(name) {
			hidden.add("file", name, s.harness[name])
		} else {
			open.add("harness", name)
			j.Files[workFolder+name] = s.harness[name]
		}
	}
	for _, name := range withExtension(s.reference, ".py") {
		open.add("expected", topModule(name))
	}
	mode := "list"
	for _, t := range s.tests {
		into := &open
		if t.Hidden {
			into = &hidden
		}
		into.add("test", t.ID, t.Name, strconv.FormatFloat(t.Timeout, 'f', -1, 64))
		mode, j.TestCases = "grade", append(j.TestCases, job.TestCase{Name: t.Name, Score: &t.Weight})
	}
	j.Cmd = fmt.Sprintf("%s %s %g %d", s.command, mode, s.timeout.Seconds(), j.Limits.Memory)
	j.Files["plan"], j.Stdin, j.Checker, j.Limits = open.String(), hidden.String(), job.Checker{StdoutReport: true}, s.Limits(j.Limits)
	return j, flags
}

// plan is the lines that tell a supervisor what to run.
type plan struct{ strings.Builder }

func (p *plan) add(kind string, fields ...string) {
	p.WriteString(kind)
	for _, field := range fields {
		p.WriteString("\t" + base64.StdEncoding.EncodeToString([]byte(field)))
	}
	p.WriteByte('\n')
}

// hiddenFolder matches a whole name, since open tests cannot use what is in such a folder.
var hiddenFolder = regexp.MustCompile(`(?i)^(tests?[_ -]?)?(secret|hidden|private)([_ -]?tests?)?$`)

// InHiddenFolder reports whether a path of a harness leads through a folder of hidden tests.
func InHiddenFolder(name string) bool {
	return slices.ContainsFunc(strings.Split(path.Dir(name), "/"), hiddenFolder.MatchString)
}
