package rerun

import (
	"bufio"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestFirstDifference(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.StringOf(rapid.RuneFrom([]rune("ab\n")))
		start := lines.Draw(t, "start") + strings.Repeat("x", rapid.IntRange(0, 300).Draw(t, "length"))
		a, b := start+lines.Draw(t, "a"), start+lines.Draw(t, "b")
		found, err := firstDifference("stdout", bufio.NewReader(strings.NewReader(a)), bufio.NewReader(strings.NewReader(b)))
		if err != nil || (len(found) == 0) != (a == b) || (a != b && found[0].Original == found[0].Rerun) {
			t.Fatalf("%q and %q: %v %v", a, b, found, err)
		}
	})
}
