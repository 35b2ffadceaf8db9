package grade

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// Problem is a package, or a folder of inputs and answers.
type Problem struct {
	Name string
	// Job has the tests, the checker and the limits. Its CPU limit is zero unless the problem gives one.
	Job job.Job
	// Examples holds the submissions that come with the package, each labelled with its expected result.
	Examples []Submission
	// Main, if set, names the file to run. Run is a command that starts a submission, and Build one that comes before it.
	Main, Build, Run string
	// CompileArgs are for the submissions that are compiled.
	CompileArgs []string
	// IgnorePrompts takes the statements that print prompts out of each submission.
	IgnorePrompts bool
	// Notes tell the user which files were normalised, and which parts of the package have no effect.
	Notes []string

	languages Languages
	files     fileTree
	legacy    bool
	// The inferred time limit is the slowest time × multiplier, rounded up to resolution seconds.
	multiplier, resolution float64
	codeLimit              job.Size
	// scoreLimit, if set, is the most that the problem allows a submission to score.
	scoreLimit *float64
	// answerNames is nil unless submissions are answers. It has the tests that each file name may stand for.
	answerNames map[string][]int
	// normalised names the test data files whose text was changed on reading.
	normalised []string
}

// baseName returns the last element of a path, as valid UTF-8 for use in a label.
func baseName(name string) string {
	absolute, _ := filepath.Abs(name)
	return strings.ToValidUTF8(filepath.Base(absolute), "\uFFFD")
}

// OpenProblem reads or hashes all of a problem's test data. flags are for its validator, after the problem's own.
func OpenProblem(name string, l Languages, flags []string) (*Problem, error) {
	files, _, err := openTree(name, true)
	if err != nil {
		return nil, err
	}
	p := &Problem{Name: baseName(name), languages: l, files: files}
	if isArchive(p.Name) {
		p.Name = stem(p.Name)
	}
	p.Job.Limits = job.Limits{Memory: 2 * job.GiB, Output: 8 * job.MiB, Setup: job.Duration(time.Minute)}
	maps.DeleteFunc(files, func(name string, _ file) bool {
		return name != ".timelimit" && (strings.Contains("/"+name, "/.") || strings.Contains("/"+name, "/-"))
	})
	if files.has("problem.yaml") || len(files.under("data/secret"))+len(files.under("data/sample")) > 0 {
		err = p.readPackage(name, flags)
	} else if p.Job.Checker, err = p.Job.Checker.With(flags); err == nil {
		err = p.readPlainFolder(files)
	}
	if err = cmp.Or(err, p.readTimeLimit()); err != nil {
		return nil, err
	} else if len(p.Job.Tests) == 0 {
		return nil, fmt.Errorf("%s has no tests: files NAME.in, each with NAME.ans, which a package keeps in data/secret, or input1.txt with output1.txt", name)
	}
	if err := p.addFinalNewlines(); err != nil {
		return nil, err
	}
	if len(p.normalised) > 0 {
		p.note("read as UTF-8 text with LF line ends: %s", listSome(p.normalised))
	}
	probe := p.Job
	probe.Cmd = ":"
	if err := probe.Validate(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return p, nil
}

func (p *Problem) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// languageCodes are the format's names for languages, by the extension of their runtime's usual file.
var languageCodes = map[string]string{
	".c": "c", ".cpp": "cpp", ".java": "java", ".py": "python3", ".js": "javascript", ".ts": "typescript", ".sh": "bash",
	".go": "go", ".rs": "rust", ".cs": "csharp", ".kt": "kotlin", ".rb": "ruby", ".php": "php", ".hs": "haskell", ".ml": "ocaml",
	".lua": "lua", ".pl": "perl", ".pas": "pascal", ".f90": "fortran",
}

// runtimeFor returns the runtime of one of the format's languages.
func (l Languages) runtimeFor(code string) (string, error) {
	if code == "python3numpy" {
		return "python-data", nil
	}
	for extension, known := range languageCodes {
		if runtime := l.runtimeOf("main" + extension); known == code && runtime != "" {
			return runtime, nil
		}
	}
	return "", fmt.Errorf("no runtime is known for its language, %.40q", code)
}

// Collect is Languages.Collect for this problem's kind of submission.
func (p *Problem) Collect(paths []string) ([]Submission, error) {
	if p.answerNames != nil {
		return collect(paths, p.holdsAnswers)
	}
	return p.languages.Collect(paths, nil)
}

// Assign makes a job for each submission, with the problem's tests and included files.
func (p *Problem) Assign(submissions []Submission) Assignment {
	prompts := sync.OnceValue(func() promptRemover { return newPromptRemover(p.Job.Tests) })
	return assign(p.Name, p.Job, p.languages, submissions, func(s Submission, files map[string]string, e *Entry) (err error) {
		var size job.Size
		for _, content := range files {
			size += job.Size(len(content))
		}
		switch e.expectation, e.scoreLimit = s.expectation, p.scoreLimit; {
		case p.codeLimit > 0 && size > p.codeLimit:
			return fmt.Errorf("it is larger than the problem's code limit of %v", p.codeLimit)
		case p.answerNames != nil:
			return p.fillAnswers(files, e)
		}
		if p.IgnorePrompts {
			e.flags = append(e.flags, prompts().remove(files)...)
		}
		arranged, err := p.program(s, files)
		e.Job, e.entry, e.flags = arranged.Job, arranged.entry, append(e.flags, arranged.flags...)
		if p.languages.Runtimes[e.Job.Runtime].Compile != nil && e.Job.Cmd == "" {
			e.Job.CompileArgs = slices.Concat(e.Job.CompileArgs, p.CompileArgs)
		}
		e.program = digest(e.Job)
		return err
	})
}

// program makes a job of a submission's files, and those that the problem includes for its language.
func (p *Problem) program(s Submission, files map[string]string) (_ program, err error) {
	l := p.languages
	if s.language == "" {
		l.only, _, err = l.sources(slices.Sorted(maps.Keys(files)))
	} else {
		l.only, err = l.runtimeFor(s.language)
	}
	if err != nil && p.Run == "" {
		return program{}, err
	}
	included := p.files.under("include/" + languageCodes[extension(l.Runtimes[l.only].FileName)])
	if len(included) == 0 {
		included = p.files.under("include/default")
	}
	over, err := l.read(included)
	if maps.Copy(files, over); err != nil {
		return program{}, err
	} else if p.Run != "" {
		return l.scripted(files, p.Build, p.Run)
	}
	return l.program(files, cmp.Or(s.entryPoint, p.Main))
}
