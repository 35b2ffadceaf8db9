package verdict

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/sandtrail/sandtrail/job"
)

// ErrNotReport says that a file is something other than a JUnit report.
var ErrNotReport = errors.New("it is not a JUnit report")

type remark struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

type testCase struct {
	Name    string   `xml:"name,attr"`
	Class   string   `xml:"classname,attr"`
	Failure []remark `xml:"failure"`
	Error   []remark `xml:"error"`
	Skipped []remark `xml:"skipped"`
}

// ReadJUnit returns a report's test cases, each worth 1. One that was skipped has not passed, since the
// code under test can cause a skip.
func ReadJUnit(report string) (tests []job.TestResult, err error) {
	decoder := xml.NewDecoder(strings.NewReader(strings.Map(allowedInXML, report)))
	decoder.CharsetReader = func(label string, in io.Reader) (io.Reader, error) {
		_, err := htmlindex.Get(label) // What was not UTF-8 has been replaced.
		return in, err
	}
	for rooted := false; ; {
		token, err := decoder.Token()
		start, opens := token.(xml.StartElement)
		switch name := start.Name.Local; {
		case !rooted && (err != nil || opens && name != "testsuite" && name != "testsuites"):
			return nil, ErrNotReport
		case errors.Is(err, io.EOF):
			return tests, nil
		case err != nil:
			return nil, err
		case name == "testcase" && len(tests) == job.MaxTests:
			return nil, fmt.Errorf("it has more than %d test cases", job.MaxTests)
		case name == "testcase":
			var c testCase
			if err := decoder.DecodeElement(&c, &start); err != nil {
				return nil, err
			}
			tests = append(tests, c.result())
		}
		rooted = rooted || opens
	}
}

// allowedInXML replaces the control characters that some test runners copy from a program's output.
func allowedInXML(r rune) rune {
	if r < ' ' && r != '\t' && r != '\n' && r != '\r' || r == 0xFFFE || r == 0xFFFF {
		return '\uFFFD'
	}
	return r
}

func (c testCase) result() job.TestResult {
	t := job.TestResult{Name: strings.TrimPrefix(c.Class+"."+c.Name, ".")}
	words := func(r remark) string { return strings.TrimSpace(cmp.Or(r.Message, r.Text)) }
	switch {
	case c.Failure != nil:
		t.Verdict, t.Message = job.WrongAnswer, words(c.Failure[0])
	case c.Error != nil:
		t.Verdict, t.Message = job.RunTimeError, words(c.Error[0])
	case c.Skipped != nil:
		t.Verdict, t.Message = job.WrongAnswer, strings.TrimSuffix("skipped: "+words(c.Skipped[0]), ": ")
	default:
		t.Verdict, t.Score = job.Accepted, 1
	}
	return t
}
