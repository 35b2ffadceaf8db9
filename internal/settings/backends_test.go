package settings

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/executor"
)

func TestBackends(t *testing.T) {
	for given, want := range map[string]string{
		"": "[docker]", "microvm": "[microvm]", "Docker, MicroVM": "[docker microvm]", "bubblewrap,microvm": "[bubblewrap microvm]",
		"firecracker": `"firecracker" is not`, "docker,bubblewrap": "a list must be", "microvm,docker": "a list must be", "docker,microvm,microvm": "a list must be",
	} {
		s := Settings{Backend: given}
		got := fmt.Sprint(s.Backends())
		if err := s.checkBackends(); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", given, got, want)
		}
	}
	if s := (Settings{Backend: "microvm", Mounts: []executor.Mount{{}}}); s.checkBackends() == nil {
		t.Error("mounts that no box would have were accepted")
	}
}
