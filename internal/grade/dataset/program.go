package dataset

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

var (
	dataLibraries   = []string{"numpy", "scipy", "pandas", "sklearn", "sympy", "sortedcontainers"}
	usesDataLibrary = regexp.MustCompile(`(?m)^[ \t]*(import[ \t]+([\w. ]+,[ \t]*)*|from[ \t]+)(` + strings.Join(dataLibraries, "|") + `)\b`)
	startsIndented  = regexp.MustCompile(`^([ \t\r]*\n)*[ \t]+\S`)
	// trailingDecorators matches the decorators of a definition that has been cut off.
	trailingDecorators = regexp.MustCompile(`(?m)(^@.*\n)+\z`)
)

// Program is the whole Python program that a sample stands for.
type Program struct {
	// Fenced says that the code was taken out of Markdown fences, and Empty that there is no code.
	Fenced, Empty bool

	task, source string
	problem      *problem
}

// Program joins a sample to its problem. An error says why the sample cannot be graded.
func (s *Set) Program(sample Sample) (Program, error) {
	p := s.byID[sample.Task]
	switch {
	case sample.err != nil:
		return Program{}, sample.err
	case sample.Task == "":
		return Program{}, errors.New("it has no task_id, problem_id or question_id")
	case p == nil:
		return Program{}, fmt.Errorf("%s has no task_id %.100q", s.name, sample.Task)
	case p.tests == nil:
		return Program{}, fmt.Errorf("its problem in %s has no tests that can be run", s.name)
	}
	prompt := ""
	if sample.isCompletion && p.prompt != nil {
		prompt = *p.prompt
	}
	code, fenced := unfence(prompt, sample.text, p.entryPoints)
	program := Program{Fenced: fenced, Empty: strings.TrimSpace(code) == "", task: sample.Task, problem: p}
	switch {
	case program.Empty:
	case sample.isCompletion && p.prompt == nil:
		return Program{}, fmt.Errorf("its problem in %s has no prompt to complete", s.name)
	case prompt == "" || p.promptIsOptional && !startsIndented.MatchString(code):
		program.source = code
	case fenced && !startsIndented.MatchString(code):
		program.source = beforeDefinition(prompt, code, p.entryPoints) + code
	default:
		program.source = prompt + code
	}
	return program, nil
}

// beforeDefinition returns the part of a prompt to keep before code that may restate its function: the imports and the
// helpers.
func beforeDefinition(prompt, code string, entryPoints []string) string {
	header := definitionOf(entryPoints)
	if found := header.FindAllStringIndex(prompt, -1); found != nil && header.MatchString(code) {
		return trailingDecorators.ReplaceAllString(prompt[:found[len(found)-1][0]], "")
	}
	return strings.TrimSuffix(prompt, "\n") + "\n"
}

// Job returns the job that grades a program. An empty one gets a job that fails, so that it too is on the record.
func (p Program) Job(o Options) (Job, error) {
	if p.Empty {
		_, hasPlus := p.problem.tests.(*evalPlusTests)
		return Job{Job: job.Job{
			Runtime: o.Runtime, Code: taskComment(p.task) + "print('the sample is empty')\n",
			Tests: []job.Test{{Name: p.task, Expected: passWord}}, Limits: job.Limits{CPU: humanEvalTimeLimit},
		}, PrintsFailure: true, HasPlus: hasPlus}, nil
	}
	j, err := p.problem.tests.job(p.task, p.source, o)
	j.Runtime = cmp.Or(j.Runtime, o.runtimeFor(p.source))
	return j, err
}

// taskComment starts a job's code, so that the same sample for two problems does not count as identical.
func taskComment(task string) string { return "# Task " + literal(task) + "\n" }

func (o Options) runtimeFor(source string) string {
	mentioned := slices.ContainsFunc(dataLibraries, func(name string) bool { return strings.Contains(source, name) })
	if o.DataRuntime != "" && mentioned && usesDataLibrary.MatchString(source) {
		return o.DataRuntime
	}
	return o.Runtime
}
