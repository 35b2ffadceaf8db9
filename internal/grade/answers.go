package grade

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// A submission to a submit-answer problem is graded by a job that picks each test's answer out of its files.
const (
	answerFile    = "answer"
	answerCommand = `[ ! -f "answers/$1" ] || mv "answers/$1" ` + answerFile
)

var answerExtensions = []string{".ans", ".out", ".txt"}

// expectAnswers makes the problem one whose submissions are answers, not programs.
func (p *Problem) expectAnswers() {
	p.Job.Checker.OutputFile, p.Job.Limits.CPU, p.answerNames = answerFile, DefaultTimeLimit, map[string][]int{}
	for i := range p.Job.Tests {
		t := &p.Job.Tests[i]
		t.Args, t.Files, t.FileBlobs = []string{strconv.Itoa(i)}, nil, nil
		// A file may leave out the test's leading folders.
		for name, more := strings.ToLower(t.Name), true; more; _, name, more = strings.Cut(name, "/") {
			p.answerNames[name] = append(p.answerNames[name], i)
		}
	}
}

// answeredBy returns the tests that a file's name could stand for.
func (p *Problem) answeredBy(name string) []int {
	if !slices.Contains(answerExtensions, extension(name)) {
		return nil
	}
	return p.answerNames[strings.ToLower(strings.TrimSuffix(name, path.Ext(name)))]
}

// holdsAnswers reports whether a tree is one submission, and not a class's.
func (p *Problem) holdsAnswers(t fileTree) bool {
	return slices.ContainsFunc(t.paths(), func(name string) bool { return p.answeredBy(name) != nil })
}

func (p *Problem) fillAnswers(files map[string]string, e *Entry) error {
	e.Job = job.Job{Cmd: answerCommand, Files: map[string]string{}}
	var unused []string
	from := map[int]string{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		tests := p.answeredBy(name)
		if len(p.Job.Tests) == 1 && len(files) == 1 && p.languages.runtimeOf(name) == "" {
			tests = []int{0}
		}
		switch {
		case len(tests) == 0:
			unused = append(unused, name)
		case len(tests) > 1:
			return fmt.Errorf("%s could answer the test %s or %s; put it in that test's folder", name, p.Job.Tests[tests[0]].Name, p.Job.Tests[tests[1]].Name)
		case from[tests[0]] != "":
			return fmt.Errorf("%s and %s both answer the test %s", from[tests[0]], name, p.Job.Tests[tests[0]].Name)
		default:
			from[tests[0]], e.Job.Files["answers/"+strconv.Itoa(tests[0])] = name, normaliseText(files[name])
		}
	}
	e.codeHash = hexSum(digest(e.Job.Files)) // It matters which test each answer is for.
	e.finish = func(r *Row, _ job.Result) {
		reword := strings.NewReplacer("the program left no regular file "+answerFile, "there is no answer to it").Replace
		r.Message = reword(r.Message)
		for i := range r.Tests {
			r.Tests[i].Message = reword(r.Tests[i].Message)
		}
	}
	if len(from) == 0 {
		return fmt.Errorf("the problem takes answers, in files such as %s.out, and this has only %s", p.Job.Tests[0].Name, listSome(unused))
	} else if unused != nil {
		e.flags = append(e.flags, "no test is named like "+listSome(unused))
	}
	return nil
}
