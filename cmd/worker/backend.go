package main

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/internal/worker"
	"github.com/sandtrail/sandtrail/job"
)

type backend interface {
	worker.Backend
	Close(ctx context.Context) error
}

func openBackend(s *settings.Settings, fleet, owner job.ID) (backend, error) {
	guest, err := findGuest(s)
	if err != nil && s.Slots > 0 {
		return nil, err
	}
	switch s.Backend {
	case "", "docker":
		return docker.New(docker.Options{Guest: guest, Fleet: fleet.String(), Owner: owner.String()})
	default:
		return nil, fmt.Errorf("setting backend: %q is not docker", s.Backend)
	}
}

// findGuest looks beside this program, unless the setting guest names the file.
func findGuest(s *settings.Settings) (string, error) {
	path := s.Guest
	if path == "" {
		own, err := os.Executable()
		if err != nil {
			return "", err
		}
		path = filepath.Join(filepath.Dir(own), "guest")
	}
	program, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("find the guest (`make build` puts it beside the worker): %w", err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", fmt.Errorf("%s needs shared libraries, which images may lack; build it with CGO_ENABLED=0", path)
	}
	return filepath.Abs(path)
}
