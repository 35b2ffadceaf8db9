package dataset

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

const (
	humanEvalTimeLimit = job.Duration(3 * time.Second)
	// MBPP sets no limit, and one of its own solutions takes more than HumanEval's.
	mbppTimeLimit = job.Duration(10 * time.Second)
	// passWord starts what a job prints once its assertions have all held.
	passWord = "the_tests_to_pass"
)

var (
	assertionDriver = module("asserts")
	calledName      = regexp.MustCompile(`(\w+)\s*\(`)
)

// assertions are tests in Python, which run in the sample's own process: those of HumanEval and of MBPP.
type assertions struct {
	before, after string
	timeLimit     job.Duration
}

func readHumanEval(r problemRecord) problem {
	tests := assertions{after: r.Test + "\ncheck(" + r.EntryPoint + ")\n", timeLimit: humanEvalTimeLimit}
	return problem{prompt: r.Prompt, entryPoints: []string{r.EntryPoint}, tests: tests}
}

// readMBPP gives the problem no prompt to complete, since MBPP's is prose. The setup code follows the sample, because
// it uses the sample's classes.
func readMBPP(r problemRecord) problem {
	p := problem{prompt: new("")}
	if len(r.TestList) == 0 {
		return p
	}
	for _, call := range calledName.FindAllStringSubmatch(r.TestList[0], -1) {
		p.entryPoints = append(p.entryPoints, call[1])
	}
	var imports strings.Builder
	for _, line := range r.TestImports {
		imports.WriteString(line + "\n")
	}
	p.tests = assertions{before: imports.String(), after: r.TestSetupCode + "\n" + strings.Join(r.TestList, "\n") + "\n", timeLimit: mbppTimeLimit}
	return p
}

func (a assertions) job(task, source string, o Options) (Job, error) {
	source = a.before + source + "\n" + a.after
	code := assertionDriver + "\n\nmain(" + literal(source) + ")\n"
	word := fmt.Sprintf("%s_%.6x", passWord, sha256.Sum256([]byte(code)))
	return Job{Job: job.Job{
		Runtime: o.runtimeFor(source), Code: code, Tests: []job.Test{{Name: task, Stdin: word, Expected: word}},
		Limits: job.Limits{CPU: cmp.Or(o.TimeLimit, a.timeLimit), Memory: o.Memory},
	}, PrintsFailure: true}, nil
}

// Failure explains the wrong answer of a job that PrintsFailure.
func Failure(result job.Result) string {
	if said := strings.TrimSpace(result.Stdout); said != "" && !strings.Contains(said, passWord) {
		return fmt.Sprintf("%.1000s", said)
	}
	return "the sample exited before its tests ended"
}
