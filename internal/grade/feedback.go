package grade

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
)

// maxShownData is how much of a test's input or answer a feedback file shows.
const maxShownData = 2 << 10

var (
	// hiddenName matches the path of a test that is to stay secret. In doubt it hides one.
	hiddenName   = regexp.MustCompile(`(?i)(^|[/_. -])(secret|hidden|private)([^\pL]|tests?|$)`)
	unsafeInName = regexp.MustCompile(`[^\pL\pN._-]+`)

	verdictWords = map[job.Verdict]string{
		job.Accepted: "passed", job.WrongAnswer: "wrong answer", job.TimeLimitExceeded: "too slow", job.MemoryLimitExceeded: "too much memory",
		job.OutputLimitExceeded: "too much output", job.RunTimeError: "crashed",
	}
)

// Feedback writes a file for each row that is fit to hand back: it tells nothing of a hidden test but its name, its
// verdict and its score, and nothing of other students.
type Feedback struct {
	dir   string
	tests map[string]job.Test
	// problem is the name of the tests' own folder, which can hide them all.
	problem string
	// Open and Hidden have the names of the tests so far, by whether their details may be shown.
	Open, Hidden map[string]bool
	// taken has the names of the files so far, in lower case.
	taken map[string]bool
}

// NewFeedback makes the folder if it is missing.
func NewFeedback(dir string, a Assignment) (*Feedback, error) {
	f := newFeedback(a.Problem)
	f.dir = dir
	f.setTests(a.Shared.Tests)
	return f, os.MkdirAll(dir, 0o700)
}

func newFeedback(problem string) *Feedback {
	return &Feedback{problem: problem, Open: map[string]bool{}, Hidden: map[string]bool{}, taken: map[string]bool{}}
}

func (f *Feedback) setTests(tests []job.Test) {
	f.tests = map[string]job.Test{}
	for _, t := range tests {
		f.tests[t.Name] = t
	}
}

// Write saves a row's file, in place of any from an earlier run.
func (f *Feedback) Write(ctx context.Context, r Row) error {
	text, err := f.text(ctx, r)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(f.dir, f.fileName(r)), []byte(text), 0o600)
}

func (f *Feedback) text(ctx context.Context, r Row) (string, error) {
	var text strings.Builder
	fmt.Fprintf(&text, "Feedback for %s\n", escape.Text(r.title()))
	if r.Entry != "" {
		fmt.Fprintf(&text, "What was run: %s\n", escape.Text(r.Entry))
	}
	switch {
	case r.Missing:
		text.WriteString("\nNothing was handed in.\n")
	case r.Skipped != "":
		fmt.Fprintf(&text, "\nThis could not be graded: %s\n", escape.Text(r.Skipped))
	case r.Verdict == job.JudgeError:
		text.WriteString("\nThis has not been graded yet, through no fault of yours.\n")
		r.Tests = nil
	default:
		fmt.Fprintf(&text, "Score: %s\n", strings.TrimSuffix(formatScore(r.Score)+" of "+formatScore(r.MaxScore), " of "))
	}
	if r.Late {
		text.WriteString("This was handed in late.\n")
	}
	// The reasons for adjustments are the teacher's own notes.
	if r.AdjustedPercent != nil {
		fmt.Fprintf(&text, "Grade after adjustments: %.4g%%\n", *r.AdjustedPercent)
	}
	if r.Verdict == job.CompileError {
		text.WriteString("\nThe code does not compile.\n" + section("The compiler said", r.CompileOutput))
		r.Tests = nil
	}
	for _, t := range r.Tests {
		if err := f.describe(ctx, &text, r, t); err != nil {
			return "", err
		}
	}
	return text.String(), nil
}

// title names the row's student, or else its submission.
func (r Row) title() string { return cmp.Or(r.Student.String(), path.Base(r.Submission)) }

func (f *Feedback) fileName(r Row) string {
	// The id comes first, so that shortening a long name cannot make two alike.
	name := cmp.Or(strings.TrimSpace(r.Student.ID+" "+r.Student.Name), path.Base(r.Submission))
	base := fmt.Sprintf("%.60s", cmp.Or(strings.Trim(unsafeInName.ReplaceAllString(name, "_"), "_.-"), "submission"))
	name = base
	for n := 2; f.taken[strings.ToLower(name)]; n++ {
		name = fmt.Sprintf("%s-%d", base, n)
	}
	f.taken[strings.ToLower(name)] = true
	return name + ".txt"
}

func (f *Feedback) describe(ctx context.Context, text *strings.Builder, r Row, t job.TestResult) error {
	fmt.Fprintf(text, "\nTest %s: %s, score %.6g\n", escape.Text(t.Name), verdictWords[t.Verdict], t.Score)
	// The name of a unit test says what it tests, which may well be something private.
	_, isData := f.tests[t.Name]
	if t.Hidden || r.hidden[t.Name] || isData && hiddenName.MatchString(t.Name) || hiddenName.MatchString(f.problem) {
		f.Hidden[t.Name] = true
		return nil
	} else if f.Open[t.Name] = true; t.Verdict == job.Accepted {
		return nil
	}
	text.WriteString(section("What went wrong", t.Message))
	if !isData {
		return nil
	}
	test := f.tests[t.Name]
	input, inputErr := dataHead(ctx, test.Stdin, test.StdinBlob)
	answer, answerErr := dataHead(ctx, test.Expected, test.ExpectedBlob)
	text.WriteString(section("Input", input) + section("Expected output", answer) + section("Your output", t.Stdout) + section("Your error output", t.Stderr))
	return cmp.Or(inputErr, answerErr)
}

// dataHead returns enough of some test data to show whether section must cut it.
func dataHead(ctx context.Context, text string, blob *job.Blob) (string, error) {
	if blob == nil {
		return text, nil
	}
	content, err := blob.Open(ctx)
	if err != nil {
		return "", err
	}
	defer content.Close()
	head, err := io.ReadAll(io.LimitReader(content, maxShownData))
	return string(head), err
}

// section indents some text under a heading, so that none of it can pass for a line of ours. It is empty without text.
func section(heading, text string) string {
	if text == "" {
		return ""
	} else if len(text) >= maxShownData {
		heading, text = heading+" (only its start)", strings.ToValidUTF8(text[:maxShownData], "")
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	for i, line := range lines {
		lines[i] = "    " + escape.Text(strings.ReplaceAll(line, "\t", "    "))
	}
	return "  " + heading + ":\n" + strings.Join(lines, "\n") + "\n"
}
