package e2b

import (
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/seeded"
	"github.com/sandtrail/sandtrail/store"
)

func TestMain(m *testing.M) { seeded.Run(m) }

func TestAProcessIsListedAsItWasStarted(t *testing.T) {
	word := rapid.OneOf(rapid.SampledFrom(loginShell), rapid.StringMatching(`[a '"$\\;\n~*é-]{1,6}`))
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(word, 1, 4).Draw(t, "words")
		j, err := jobOf(&startRequest{Process: processConfig{Cmd: words[0], Args: words[1:]}}, store.Sandbox{})
		if got := configOf(j); err != nil || got.Cmd != words[0] || !slices.Equal(got.Args, words[1:]) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestNoPathIsLocatedOutsideTheWorkspacesFolders(t *testing.T) {
	part := rapid.SampledFrom([]string{"", ".", "..", "~", "home", "user", "users", "tmp", "workspace", "sandbox", "etc"})
	rapid.Check(t, func(t *rapid.T) {
		at, err := locate(strings.Join(rapid.SliceOfN(part, 0, 6).Draw(t, "parts"), "/"))
		if err != nil {
			return
		}
		if top := strings.Split(at.called, "/")[1]; at.called != path.Clean(at.called) || top != "sandbox" && top != "tmp" {
			t.Fatalf("got %+v", at)
		} else if again, err := locate(at.shown); again != at || err != nil {
			t.Fatalf("%+v became %+v, %v", at, again, err)
		}
	})
}
