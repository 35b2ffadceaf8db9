package testenv

import (
	"flag"
	"testing"

	"github.com/sandtrail/sandtrail/internal/settings"
)

// InMicroVMs is set by the flag -microvm, which runs a package's tests with that backend. They then take much longer.
var InMicroVMs = flag.Bool("microvm", false, "run the tests' jobs in emulated microVMs")

// MicroVMDir is where `make setup` has put the kernel.
func MicroVMDir(t testing.TB) string {
	t.Helper()
	dir, err := new(settings.Settings).MicroVMDir()
	Must(t, err)
	return dir
}

// MicroVMVariables let a worker boot microVMs on any machine. Emulation can hold a worker up for a long time.
func MicroVMVariables(t testing.TB) []string {
	t.Helper()
	return []string{"SANDTRAIL_MICROVM_DIR=" + MicroVMDir(t), "SANDTRAIL_MICROVM_EMULATE=true", "SANDTRAIL_LEASE=1m", "SANDTRAIL_WORKSPACES_DISK_DIR=" + t.TempDir()}
}
