package mcp

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestAResultKeepsToItsBudgetAndSaysWhenItIsCut(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat(rapid.String().Draw(t, "unit"), rapid.IntRange(0, 300).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		r := job.Result{Stdout: text.Draw(t, "stdout"), Stderr: text.Draw(t, "stderr"), Files: rapid.MapOfN(rapid.StringMatching("[a-z]{1,9}"), text, 0, 30).Draw(t, "files")}
		budget := rapid.IntRange(1024, 8192).Draw(t, "budget")
		o := truncateResult(r, budget)
		shown, whole := o.Stdout+o.Stderr, r.Stdout+r.Stderr
		for path, content := range r.Files {
			shown, whole = shown+o.Files[path], whole+content
		}
		fits := len(whole) <= budget && len(r.Files) <= maxEntries
		if len(shown) > budget || !utf8.ValidString(shown) || o.Truncated == fits || (fits && shown != whole) {
			t.Fatalf("%d of %d bytes are shown, and truncated is %v", len(shown), len(whole), o.Truncated)
		}
	})
}
