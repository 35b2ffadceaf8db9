package main

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandtrail/sandtrail/executor/bubblewrap"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/imagebuild"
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
	for i, m := range s.Mounts {
		// Docker's sources are on the engine's host, which this process may not see.
		if _, err := os.Stat(m.Source); err != nil && s.Backend == "bubblewrap" {
			return nil, fmt.Errorf("setting mounts[%d]: %w", i, err)
		}
	}
	var certificates []byte
	if s.HostCertificates {
		if certificates = imagebuild.HostCertificates(); len(certificates) == 0 {
			return nil, errors.New("setting host_certificates: this host has none; name their PEM file in SSL_CERT_FILE")
		}
	}
	switch s.Backend {
	case "", "docker":
		return docker.New(docker.Options{
			Guest: guest, Fleet: fleet.String(), Owner: owner.String(), Runtime: s.Docker.Runtime, Mounts: s.Mounts, Certificates: certificates,
		})
	case "bubblewrap":
		return bubblewrap.New(bubblewrap.Options{
			Guest: guest, Runtimes: s.Runtimes, Mounts: s.Mounts, Fleet: fleet.String(), Owner: owner.String(),
			Certificates: certificates, DiskDir: s.Workspaces.DiskDir,
		}), nil
	default:
		return nil, fmt.Errorf("setting backend: %q is neither docker nor bubblewrap", s.Backend)
	}
}

// chooseBackend falls back on bubblewrap if no backend was named and no Docker engine can be used.
func chooseBackend(ctx context.Context, s *settings.Settings) {
	if s.Backend != "" || s.Docker.Runtime != "" {
		return
	}
	if err := withEngine(ctx, func(*docker.Backend) error { return nil }); err != nil {
		cli.Notify("Using bubblewrap, with this host's own programs: %v", err)
		s.Backend = "bubblewrap"
	}
}

func withEngine(ctx context.Context, action func(*docker.Backend) error) error {
	engine, err := docker.New(docker.Options{})
	if err != nil {
		return err
	}
	defer engine.Close(ctx)
	if err := engine.Check(ctx); err != nil {
		return err
	}
	return action(engine)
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
