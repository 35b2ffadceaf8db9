package grade

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// DefaultTimeLimit applies if a problem gives no limit and has no accepted submission to infer one from.
const DefaultTimeLimit = job.Duration(2 * time.Second)

// maxInlineTestData is how much of a problem's test data is held in memory. The rest is read when it is uploaded.
const maxInlineTestData = 256 * job.KiB

// Problem is a package, or a folder of inputs and answers.
type Problem struct {
	Name string
	// Job has the tests, the checker and the limits. Its CPU limit is zero unless the problem gives one.
	Job job.Job
	// Examples holds the submissions that come with the package, each labelled with its expected result.
	Examples []Submission
	// Notes tell the user which files were normalised, and which parts of the package have no effect.
	Notes []string

	languages Languages
	files     fileTree
	legacy    bool
	// The inferred time limit is the slowest accepted time × multiplier, rounded up to resolution seconds.
	multiplier, resolution float64
	codeLimit              job.Size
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
		err = p.readTests(files, ".ans", ".out")
	}
	if err = cmp.Or(err, p.readTimeLimit()); err != nil {
		return nil, err
	} else if len(p.Job.Tests) == 0 {
		return nil, fmt.Errorf("%s has no tests: files NAME.in, each with NAME.ans, which a package keeps in data/secret", name)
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

// readTests pairs each .in file with its answer file, trying the extensions in order.
func (p *Problem) readTests(data fileTree, extensions ...string) error {
	byName := fileTree{}
	var names []string
	for name, f := range data {
		base := strings.TrimSuffix(name, path.Ext(name))
		if byName[base+extension(name)] = f; extension(name) == ".in" {
			names = append(names, base)
		} else if name == base && f.size == 0 {
			// A link that cannot be followed may be to a whole folder of tests.
			if _, err := f.read(0); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(names, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	left, room := int64(job.MaxTestData), int64(maxInlineTestData)
	read := func(f file) (text string, blob *job.Blob, err error) {
		if left -= f.size; left < 0 || len(names) > job.MaxTests {
			return "", nil, fmt.Errorf("with %s the test data passes the limit of %v in %d tests", f.name, job.MaxTestData, job.MaxTests)
		}
		var changed bool
		if f.size <= room {
			room -= f.size
			text, err = f.read(job.MaxTestData)
			normal := normaliseText(text)
			text, changed = normal, normal != text
		} else {
			blob, changed, err = f.normalisedBlob()
		}
		if changed {
			p.normalised = append(p.normalised, f.name)
		}
		return text, blob, err
	}
	for _, name := range names {
		t, input := job.Test{Name: strings.ToValidUTF8(name, "\uFFFD")}, byName[name+".in"]
		var err error
		if at := slices.IndexFunc(extensions, func(e string) bool { return byName.has(name + e) }); at >= 0 {
			t.Expected, t.ExpectedBlob, err = read(byName[name+extensions[at]])
		} else if !p.Job.Checker.Interactive {
			err = fmt.Errorf("%s has no answer; add %s", input.name, path.Base(name)+strings.Join(extensions, " or "))
		}
		if err == nil {
			t.Stdin, t.StdinBlob, err = read(input)
		}
		if err != nil {
			return err
		}
		p.Job.Tests = append(p.Job.Tests, t)
	}
	for _, name := range byName.paths() {
		if slices.Contains(extensions, path.Ext(name)) && !byName.has(strings.TrimSuffix(name, path.Ext(name))+".in") {
			p.note("%s has no .in file, so it is not a test", byName[name].name)
		}
	}
	return nil
}

// addFinalNewlines adds a missing final newline to the answers whose white space is compared, because editors differ in
// whether they write one.
func (p *Problem) addFinalNewlines() (err error) {
	for i := range p.Job.Tests {
		t, added := &p.Job.Tests[i], false
		switch checker, _ := p.Job.Checker.With(t.CheckerArgs); {
		case checker.Program != nil || !checker.SpaceChangeSensitive:
		case t.ExpectedBlob != nil:
			if added, err = addFinalNewline(t.ExpectedBlob); err != nil {
				return fmt.Errorf("the answer to %s: %w", t.Name, err)
			}
		case t.Expected != "" && !strings.HasSuffix(t.Expected, "\n"):
			t.Expected, added = t.Expected+"\n", true
		}
		if added {
			p.normalised = append(p.normalised, "the answer to "+t.Name)
		}
	}
	return nil
}

func (p *Problem) readTimeLimit() error {
	f := p.files[".timelimit"]
	if f.open == nil || p.Job.Limits.CPU != 0 {
		return nil
	}
	text, err := f.read(job.KiB)
	if err != nil {
		return err
	}
	if err := (*Seconds)(&p.Job.Limits.CPU).UnmarshalText([]byte(normaliseText(text))); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	return nil
}

// Seconds is a time whose unit may be left out.
type Seconds job.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Seconds) UnmarshalText(text []byte) error {
	given := strings.TrimSpace(string(text))
	if strings.Trim(given, "0123456789.") == "" {
		given += "s"
	}
	return (*job.Duration)(s).UnmarshalText([]byte(given))
}

// Accepted returns the submissions from which a time limit is inferred.
func (p *Problem) Accepted() []Submission {
	return slices.DeleteFunc(slices.Clone(p.Examples), func(s Submission) bool { return s.label != "accepted" })
}

// TimeLimitFor derives the time limit from the CPU time of the accepted submissions' slowest test.
func (p *Problem) TimeLimitFor(slowest time.Duration) job.Duration {
	steps := max(math.Ceil(slowest.Seconds()*p.multiplier/p.resolution-1e-9), 1)
	return job.Duration(math.Round(steps * p.resolution * float64(time.Second)))
}

// languageCodes are the format's names for languages, by the extension of their runtime's usual file.
var languageCodes = map[string]string{
	".c": "c", ".cpp": "cpp", ".java": "java", ".py": "python3", ".js": "javascript", ".ts": "typescript", ".sh": "bash",
}

// Assign makes a job for each submission, with the problem's tests and included files.
func (p *Problem) Assign(submissions []Submission) Assignment {
	return assign(p.Name, p.Job, p.languages, submissions, func(s Submission, files map[string]string, e *Entry) (err error) {
		var size job.Size
		for _, content := range files {
			size += job.Size(len(content))
		}
		if p.codeLimit > 0 && size > p.codeLimit {
			return fmt.Errorf("it is larger than the problem's code limit of %v", p.codeLimit)
		}
		runtime, _, err := p.languages.sources(slices.Sorted(maps.Keys(files)))
		if err != nil {
			return err
		}
		included := p.files.under("include/" + languageCodes[extension(p.languages.Runtimes[runtime].FileName)])
		if len(included) == 0 {
			included = p.files.under("include/default")
		}
		over, err := p.languages.read(included)
		if maps.Copy(files, over); err != nil {
			return err
		}
		e.expectation = expectation{s.label, p.legacy}
		e.Job, err = p.languages.program(files)
		e.program = digest(e.Job)
		return err
	})
}
