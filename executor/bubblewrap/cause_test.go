package bubblewrap

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestLikelyCause(t *testing.T) {
	for setting, want := range map[string]string{
		"kernel/apparmor_restrict_unprivileged_userns=1": "deploy/apparmor/sandtrail-bwrap",
		"kernel/apparmor_restrict_unprivileged_userns=0": "bwrap 0.8",
		"kernel/unprivileged_userns_clone=0":             "unprivileged_userns_clone to 1",
		"user/max_user_namespaces=0":                     "raise the sysctl",
		"user/max_user_namespaces=100":                   "bwrap 0.8",
	} {
		name, value, _ := strings.Cut(setting, "=")
		if got := likelyCause(fstest.MapFS{name: {Data: []byte(value + "\n")}}); !strings.Contains(got, want) {
			t.Errorf("%s: got %q", setting, got)
		}
	}
}
