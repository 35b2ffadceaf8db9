package executor

import (
	"fmt"
	"path"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// Mount shows a folder or file of the host in every box.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	Writable bool   `json:"writable"`
}

// Validate refuses a mount that would cover, or lie in, a folder that the sandbox depends on.
func (m Mount) Validate() error {
	if !path.IsAbs(m.Source) || !path.IsAbs(m.Target) || path.Clean(m.Target) != m.Target {
		return fmt.Errorf("source %q and target %q must be absolute paths, the target in its shortest form", m.Source, m.Target)
	}
	for _, own := range []string{wire.Sandbox, wire.GuestDir, "/tmp", "/dev", "/proc", "/sys", "/etc"} {
		if m.Target == "/" || strings.HasPrefix(m.Target+"/", own+"/") {
			return fmt.Errorf("target %s would cover or lie in %s, which is the sandbox's own", m.Target, own)
		}
	}
	return nil
}

// MountSet is a list of read-only mounts that can be compared.
type MountSet struct{ encoded string }

func newMountSet(mounts []Mount) (set MountSet) {
	for _, m := range mounts {
		set.encoded += m.Source + "\x00" + m.Target + "\x00"
	}
	return set
}

// All returns the mounts.
func (s MountSet) All() (mounts []Mount) {
	for paths := strings.Split(s.encoded, "\x00"); len(paths) > 2; paths = paths[2:] {
		mounts = append(mounts, Mount{Source: paths[0], Target: paths[1]})
	}
	return mounts
}
