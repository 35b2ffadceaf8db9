package verdict_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/sandtrail/sandtrail/executor/internal/verdict"
	"github.com/sandtrail/sandtrail/job"
)

func compare(t *testing.T, c job.Checker, expected, output string) string {
	t.Helper()
	difference, err := verdict.Compare(c, strings.NewReader(expected), iotest.HalfReader(strings.NewReader(output)))
	if err != nil {
		t.Fatal(err)
	}
	return difference
}

func TestDefaultValidator(t *testing.T) {
	long := strings.Repeat("é", 100)
	for _, c := range [][4]string{
		{"", "\uFEFFYes  3\r\n", "\v\fyES\n3", ""},
		{"", "É", "é", `line 1: expected "É", got "é"`},
		{"", "[", "{", `line 1: expected "[", got "{"`},
		{"", "a b", "a\u00a0b", `line 1: expected "a", got "a\u00a0b"`},
		{"", "1\n2\n", "1\n", `line 1: expected "2", got the end of the output`},
		{"", "1\n", "1\n\n\xff", `line 3: expected the end of the output, got "\xff"`},
		{"", "1.0", "1", `line 1: expected "1.0", got "1"`},
		{"", long + "a", long + "b", `line 1: expected ..."ééééééééééa", got ..."ééééééééééb"`},
		{"case_sensitive", "Yes", "yes", `line 1: expected "Yes", got "yes"`},
		{"space_change_sensitive", "a b\n", "A b\n", ""},
		{"space_change_sensitive", "a\n b\n", "a\nb\n", `line 2: expected " b", got "b"`},
		{"space_change_sensitive", "a\n", "a", `line 1: expected "\n", got the end of the output`},
		{"float_tolerance 1e-3", "1000 0 NaN x", "+1.001e3 -.001 nan X", ""},
		{"float_tolerance 1e9", "1", "inf", `line 1: expected "1", got "inf"`},
		{"float_tolerance 1e9", "1", "0x1", `line 1: expected "1", got "0x1"`},
		{"float_tolerance 1e9", "10", "1_0", `line 1: expected "10", got "1_0"`},
		{"float_tolerance 0", "1", "1.", ""},
		{"float_absolute_tolerance 0.5", "1000", "1001", `line 1: expected "1000", got "1001"`},
		{"float_relative_tolerance 0.5", "2", "1", ""},
		{"float_relative_tolerance 0.5", "1", "2", `line 1: expected "1", got "2"`},
	} {
		checker, err := job.Checker{}.With(strings.Fields(c[0]))
		if got := compare(t, checker, c[1], c[2]); got != c[3] || err != nil {
			t.Errorf("%q: got %s, %v", c, got, err)
		}
	}
}

func TestValidatorAgreesWithItsDefinition(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		out := make([]byte, random.IntN(5))
		for i := range out {
			out[i] = "aA\x00 \n\r"[random.IntN(6)]
		}
		return string(out)
	}
	for range 20000 {
		a, b := text(), text()
		if same := slices.EqualFunc(strings.Fields(a), strings.Fields(b), strings.EqualFold); same != (compare(t, job.Checker{}, a, b) == "") {
			t.Fatalf("%q and %q", a, b)
		}
		if (a == b) != (compare(t, job.Checker{CaseSensitive: true, SpaceChangeSensitive: true}, a, b) == "") {
			t.Fatalf("%q and %q, exactly", a, b)
		}
	}
}

// A difference is described alike wherever it lies in a word, or in whitespace, that is too long to hold at once.
func TestValidatorOnLongRuns(t *testing.T) {
	exact := job.Checker{SpaceChangeSensitive: true}
	for _, offset := range []int{-81, -80, -79, -1, 0, 1, 1<<20 - 80} {
		n := 1<<20 + offset
		for _, end := range [][2]string{{"", ""}, {"x", "X"}, {"", "y"}, {"x", ""}, {"x 1", "x 2"}, {"x" + strings.Repeat("z", 99), "y" + strings.Repeat("z", 99)}} {
			long, short := strings.Repeat("a", n), strings.Repeat("a", 100)
			if got, want := compare(t, exact, long+end[0], long+end[1]), compare(t, exact, short+end[0], short+end[1]); got != want {
				t.Errorf("%q after %d letters: got %s, want %s", end, n, got, want)
			}
		}
		lines := strings.Repeat("\n", n)
		if got, want := compare(t, exact, lines+" a", lines+"a"), fmt.Sprintf(`line %d: expected " a", got "a"`, n+1); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if got, want := compare(t, job.Checker{}, "a", lines+"b"), fmt.Sprintf(`line %d: expected "a", got "b"`, n+1); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestValidatorReportsAFailedRead(t *testing.T) {
	broken := io.MultiReader(strings.NewReader("1 "), iotest.ErrReader(io.ErrClosedPipe))
	if _, err := verdict.Compare(job.Checker{}, broken, strings.NewReader("1")); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("got %v", err)
	}
}

func TestJUnit(t *testing.T) {
	const report = "\uFEFF" + `<?xml version="1.0" encoding="ISO-8859-1"?><testsuites><testsuite tests="9">
		<testcase classname="a" name="ok"><system-out>` + "\x1b[0m\xe9" + `</system-out></testcase>
		<testsuite><testcase name="wrong"><failure message="1 != 2">trace</failure></testcase></testsuite>
		<testcase name="crash"><error> trace </error></testcase><testcase name="left"><skipped/></testcase>
	</testsuite></testsuites>`
	tests, err := verdict.ReadJUnit(report)
	want := []job.TestResult{
		{Name: "a.ok", Verdict: job.Accepted, Score: 1}, {Name: "wrong", Verdict: job.WrongAnswer, Message: "1 != 2"},
		{Name: "crash", Verdict: job.RunTimeError, Message: "trace"}, {Name: "left", Verdict: job.WrongAnswer, Message: "skipped"},
	}
	if err != nil || !slices.Equal(tests, want) {
		t.Error(tests, err)
	}
	for _, other := range []string{"", "text", "<project><testcase/></project>"} {
		if _, err := verdict.ReadJUnit(other); !errors.Is(err, verdict.ErrNotReport) {
			t.Errorf("%q: %v", other, err)
		}
	}
	if tests, err := verdict.ReadJUnit(`<testsuite><testcase name="ok"/>`); err == nil || errors.Is(err, verdict.ErrNotReport) {
		t.Errorf("a report that was cut short gave %v, %v", tests, err)
	}
}

func TestScores(t *testing.T) {
	var tests []job.Test
	for i, group := range []string{"sample", "s/a", "s/a", "s/b", "s/b/deep", "s/c"} {
		tests = append(tests, job.Test{Group: group, Score: new(float64(i + 1))})
	}
	for _, c := range []struct {
		groups     map[string]job.Group
		stop       bool
		fails, ran string
		score, top float64
	}{
		{nil, false, "1", "012345", 19, 21},
		{nil, true, "1", "01", 1, 21},
		{map[string]job.Group{"s/a": {Rule: job.RuleAll, Score: new(50.0)}, "s/b": {Rule: job.RuleAll}}, false, "4", "012345", 57, 66},
		{map[string]job.Group{"s": {Rule: job.RuleMin}, "s/a": {}, "s/b": {Rule: job.RuleMean}}, false, "3", "012345", 3.5, 5.5},
		{map[string]job.Group{"s": {Rule: job.RuleMax}, "s/b": {}}, false, "0", "012345", 9, 10},
		{map[string]job.Group{"s/a": {StopOnFailure: true}}, false, "1", "01345", 16, 21},
		{map[string]job.Group{"s/b": {Requires: []string{"s/a"}}, "s/c": {Requires: []string{"s/b"}}}, false, "2", "012", 3, 21},
	} {
		sheet, ran := verdict.NewScoreSheet(job.Job{Tests: tests, Groups: c.groups, Checker: job.Checker{StopOnFailure: c.stop}}), ""
		for i, test := range tests {
			if sheet.Skip(i) {
				continue
			}
			result := job.TestResult{Verdict: job.Accepted, Score: verdict.Worth(test)}
			if ran += fmt.Sprint(i); c.fails == fmt.Sprint(i) {
				result = job.TestResult{Verdict: job.WrongAnswer}
			}
			sheet.Record(i, result)
		}
		if ran != c.ran || sheet.Score() != c.score || sheet.MaxScore() != c.top {
			t.Errorf("%+v: ran %s for %v of %v", c, ran, sheet.Score(), sheet.MaxScore())
		}
	}
}
