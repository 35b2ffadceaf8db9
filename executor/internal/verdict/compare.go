// Package verdict holds the pure parts of grading: the default validator, JUnit reports and scores.
package verdict

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// shown is how many bytes of a word a message quotes.
	shown = 40
	// margin is enough of a word, on either side of a difference, to quote it as if all were there.
	margin = 2 * shown
)

// Compare is the default validator. It returns "" if it accepts the output, and else the first difference. Its
// memory does not grow with what it reads.
func Compare(c job.Checker, expected, output io.Reader) (difference string, err error) {
	want, got := &scanner{source: expected}, &scanner{source: output}
	want.skipPrefix("\uFEFF")
	for ended := false; !ended && difference == ""; {
		linesBefore := got.lines
		if !c.SpaceChangeSensitive {
			want.skipAllSpace()
			got.skipAllSpace()
		} else if difference = compareSpace(want, got); difference != "" {
			break
		}
		difference, ended = compareWord(&c, want, got, linesBefore)
	}
	return difference, cmp.Or(want.failure(), got.failure())
}

func differs(linesBefore int, wanted, found string) string {
	return fmt.Sprintf("line %d: expected %s, got %s", 1+linesBefore, wanted, found)
}

func compareSpace(want, got *scanner) (difference string) {
	for {
		a, b := want.peek(true), got.peek(true)
		same := commonPrefix(a, b, true)
		want.skipSpace(same)
		got.skipSpace(same)
		if same < len(a) || same < len(b) {
			lines := got.lines
			return differs(lines, quote(want.spaceAndWord(), 0), quote(got.spaceAndWord(), 0))
		} else if same < maxRun {
			return ""
		}
	}
}

// compareWord passes over one word of each. linesBefore is where the output's last word was.
func compareWord(c *job.Checker, want, got *scanner, linesBefore int) (difference string, ended bool) {
	absolute, relative := cmp.Or(c.FloatAbsoluteTolerance, c.FloatTolerance), cmp.Or(c.FloatRelativeTolerance, c.FloatTolerance)
	for whole := true; ; whole = false {
		a, b := want.peek(false), got.peek(false)
		same, cut := commonPrefix(a, b, c.CaseSensitive), max(len(a), len(b)) == maxRun
		switch {
		case cut && same > maxRun-margin:
			want.rest, got.rest = want.rest[same-margin:], got.rest[same-margin:]
			continue
		case same == len(a) && same == len(b):
		case whole && !cut && (absolute != nil || relative != nil) && near(string(a), string(b), absolute, relative):
		case len(b) == 0:
			return differs(linesBefore, quote(string(a), same), quote("", same)), true
		default:
			return differs(got.lines, quote(string(a), same), quote(string(b), same)), true
		}
		want.rest, got.rest = want.rest[len(a):], got.rest[len(b):]
		return "", len(a) == 0
	}
}

func commonPrefix(a, b []byte, exact bool) (n int) {
	for n < len(a) && n < len(b) && (a[n] == b[n] || !exact && a[n]^b[n] == 0x20 && a[n]|0x20-'a' <= 'z'-'a') {
		n++
	}
	return n
}

func near(answer, given string, absolute, relative *float64) bool {
	a, ok := parseNumber(answer)
	b, okToo := parseNumber(given)
	gap := math.Abs(a - b)
	return ok && okToo && (absolute != nil && gap <= *absolute || relative != nil && gap <= *relative*math.Abs(a))
}

// parseNumber reads a decimal number. ParseFloat alone would take nan, inf and hex too.
func parseNumber(word string) (float64, bool) {
	if strings.Trim(word, "0123456789+-.eE") != "" {
		return 0, false
	}
	value, err := strconv.ParseFloat(word, 64)
	return value, err == nil
}

// quote shows a word, or of a long one the part around at.
func quote(word string, at int) string {
	if word == "" {
		return "the end of the output"
	}
	start, before := 0, ""
	if len(word) > shown && at > shown/2 {
		for start, before = at-shown/2, "..."; start < at && !utf8.RuneStart(word[start]); {
			start++
		}
	}
	if part := Head(word[start:], shown); start+len(part) < len(word) {
		return before + strconv.Quote(part) + "..."
	}
	return before + strconv.Quote(word[start:])
}

// Head returns at most n bytes of text, cut between characters.
func Head(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for least := n - utf8.UTFMax; n > max(least, 0) && !utf8.RuneStart(text[n]); {
		n--
	}
	return text[:n]
}
