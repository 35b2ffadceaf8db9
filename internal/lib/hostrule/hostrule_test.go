package hostrule

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/seeded"
)

func TestMain(m *testing.M) { seeded.Run(m) }

func TestAListThatDoesNotExceedAnotherAllowsNoMore(t *testing.T) {
	entries := rapid.SliceOfN(rapid.StringMatching(`(\*|(\*\.)?([ab]\.)?a\.test)(:443|:22)?`), 1, 3)
	rapid.Check(t, func(t *rapid.T) {
		inner, innerErr := ParseAllow(entries.Draw(t, "inner"))
		outer, outerErr := ParseAllow(entries.Draw(t, "outer"))
		if innerErr != nil || outerErr != nil {
			t.Fatal(innerErr, outerErr)
		}
		allowsMore := false
		for _, name := range []string{"a.test", "a.a.test", "b.a.test", "c.a.test", "c.a.a.test", "c.b.a.test", "other.test"} {
			for _, port := range []uint16{22, 80, 443} {
				_, byInner := inner.Match(name, port)
				_, byOuter := outer.Match(name, port)
				allowsMore = allowsMore || byInner && !byOuter
			}
		}
		if _, exceeds := inner.Exceeds(outer); exceeds != allowsMore {
			t.Fatalf("Exceeds gives %v", exceeds)
		}
	})
}
