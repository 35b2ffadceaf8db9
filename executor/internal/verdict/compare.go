// Package verdict holds the pure parts of grading: the default validator, JUnit reports and scores.
package verdict

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/job"
)

// shown is how many bytes of a word a message quotes.
const shown = 40

// Compare is the default validator. It returns "" if it accepts the output, and else the first difference.
func Compare(c job.Checker, expected, output string) string {
	want, got := scanner{rest: strings.TrimPrefix(expected, "\uFEFF")}, scanner{rest: output}
	absolute, relative := cmp.Or(c.FloatAbsoluteTolerance, c.FloatTolerance), cmp.Or(c.FloatRelativeTolerance, c.FloatTolerance)
	differs := func(at int, wanted, found string) string {
		return fmt.Sprintf("line %d: expected %s, got %s", 1+strings.Count(output[:at], "\n"), wanted, found)
	}
	for {
		at := len(output) - len(got.rest)
		if a, b := want.take(true), got.take(true); c.SpaceChangeSensitive && a != b {
			same := commonPrefix(a, b, true)
			return differs(at+same, quote(a[same:]+want.take(false), 0), quote(b[same:]+got.take(false), 0))
		}
		a, b := want.take(false), got.take(false)
		if b != "" {
			at = len(output) - len(got.rest)
		}
		same := commonPrefix(a, b, c.CaseSensitive)
		switch {
		case a == "" && b == "":
			return ""
		case same == len(a) && same == len(b):
		case (absolute != nil || relative != nil) && near(a, b, absolute, relative):
		default:
			return differs(at, quote(a, same), quote(b, same))
		}
	}
}

type scanner struct{ rest string }

// take returns the next run of whitespace, or of anything else.
func (s *scanner) take(space bool) (run string) {
	n := 0
	for n < len(s.rest) && (s.rest[n] == ' ' || s.rest[n]-'\t' <= '\r'-'\t') == space {
		n++
	}
	run, s.rest = s.rest[:n], s.rest[n:]
	return run
}

func commonPrefix(a, b string, exact bool) (n int) {
	for n < len(a) && n < len(b) && (a[n] == b[n] || !exact && a[n]^b[n] == 0x20 && a[n]|0x20-'a' <= 'z'-'a') {
		n++
	}
	return n
}

func near(answer, given string, absolute, relative *float64) bool {
	a, ok := Number(answer)
	b, okToo := Number(given)
	gap := math.Abs(a - b)
	return ok && okToo && (absolute != nil && gap <= *absolute || relative != nil && gap <= *relative*math.Abs(a))
}

// Number reads a decimal number. ParseFloat alone would take nan, inf and hex too.
func Number(word string) (float64, bool) {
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
