package judge0

import (
	"testing"

	"github.com/sandtrail/sandtrail/executor"
)

func TestOnlyDefinedRuntimesAreOffered(t *testing.T) {
	languages, err := NewLanguages(map[string]executor.Runtime{"ruby": {}, "unknown-to-judge0": {}}, nil)
	if err != nil || len(languages) != 1 || languages[0] != (Language{ID: 72, Name: "Ruby", runtime: "ruby"}) {
		t.Errorf("got %v, %v", languages, err)
	}
}

func TestNoIDHasTwoRuntimes(t *testing.T) {
	owners := map[int]string{}
	for runtime, builtin := range builtinLanguages {
		for _, id := range builtin.ids {
			if other, taken := owners[id]; taken {
				t.Errorf("%d is both %s and %s", id, runtime, other)
			}
			owners[id] = runtime
		}
	}
}
