package settings

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Backend is a word of the setting backend.
type Backend string

// The backends.
const (
	Docker     Backend = "docker"
	Bubblewrap Backend = "bubblewrap"
	MicroVM    Backend = "microvm"
)

// Backends starts with the one for jobs that ask for none.
func (s *Settings) Backends() (all []Backend) {
	for name := range strings.FieldsSeq(strings.ReplaceAll(strings.ToLower(s.Backend), ",", " ")) {
		all = append(all, Backend(name))
	}
	if all == nil {
		return []Backend{Docker}
	}
	return all
}

// UsesImages reports whether a backend needs a Docker engine's images.
func (s *Settings) UsesImages() bool { return !slices.Equal(s.Backends(), []Backend{Bubblewrap}) }

func (s *Settings) checkBackends() error {
	all := s.Backends()
	for _, name := range all {
		if name != Docker && name != Bubblewrap && name != MicroVM {
			return fmt.Errorf("backend: %q is not docker, bubblewrap or microvm", name)
		}
	}
	switch {
	case len(all) > 1 && (all[0] == MicroVM || !slices.Equal(all[1:], []Backend{MicroVM})):
		return errors.New("backend: a job can ask only for a microVM, so a list must be docker,microvm or bubblewrap,microvm")
	case all[0] == MicroVM && len(s.Mounts) > 0:
		return errors.New("mounts: a microVM sees none of the host's folders; remove them, or use the backends docker,microvm")
	}
	return nil
}

// MicroVMDir returns the folder of this host's kernel and disks for microVMs.
func (s *Settings) MicroVMDir() (string, error) {
	if s.MicroVM.Dir != "" {
		return filepath.Abs(s.MicroVM.Dir)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("set microvm.dir, since there is no default: %w", err)
	}
	return filepath.Join(cache, "sandtrail", "microvm"), nil
}
