package jsonlimit_test

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/seeded"
	"github.com/sandtrail/sandtrail/internal/lib/jsonlimit"
)

func TestMain(m *testing.M) { seeded.Run(m) }

var limits = jsonlimit.Limits{ByName: map[string]int{"few": 3, "many": 1000}, Total: 500, Refuse: func(path, format string, args ...any) error {
	return fmt.Errorf("%s: "+format, append([]any{path}, args...)...)
}}

func TestWhatStringsHoldIsNotCounted(t *testing.T) {
	text := rapid.StringOf(rapid.SampledFrom([]rune(`\\"",[]{}:a`)))
	rapid.Check(t, func(t *rapid.T) {
		few := rapid.SliceOfN(text, 0, 5).Draw(t, "few")
		encoded, _ := json.Marshal(map[string][]map[string][]string{"a": {{text.Draw(t, "name"): {text.Draw(t, "value")}}, {"few": few}}})
		want := "<nil>"
		if len(few) > 3 {
			want = "a[1].few: has more entries than the limit of 3"
		}
		cut := rapid.IntRange(0, len(encoded)).Draw(t, "cut")
		for _, pieces := range []io.Reader{
			iotest.OneByteReader(strings.NewReader(string(encoded))),
			io.MultiReader(strings.NewReader(string(encoded[:cut])), strings.NewReader(string(encoded[cut:]))),
		} {
			passed, err := io.ReadAll(limits.Reader(pieces))
			if fmt.Sprint(err) != want || !strings.HasPrefix(string(encoded), string(passed)) || (len(passed) == len(encoded)) != (err == nil) {
				t.Fatalf("%s: got %s, %v", encoded, passed, err)
			}
		}
	})
}

func TestLimits(t *testing.T) {
	list := func(n int) string { return "[" + strings.Repeat("0,", n-1) + "0]" }
	for text, want := range map[string]string{
		list(100):                          "<nil>",
		list(101):                          ": has more entries than the limit of 100",
		`{"\u0046ew": ` + list(4) + "}":    "Few: has more entries than the limit of 3",
		`{"x": "few", "y": ` + list(4):     "<nil>",
		`{"\u001b": {"few": ` + list(4):    `\x1b.few: has more entries than the limit of 3`,
		`{"many": ` + list(501):            "many: brings all of the lists and objects past the limit of 500 entries",
		strings.Repeat(list(100)+",\n", 9): "<nil>",
		`]}],"`:                            "<nil>",
		strings.Repeat("[", 17):            strings.Repeat("[0]", 16) + ": is nested more than 16 deep",
	} {
		if got := fmt.Sprint(limits.Check([]byte(text))); got != want {
			t.Errorf("%.50s: got %s, want %s", text, got, want)
		}
	}
}
