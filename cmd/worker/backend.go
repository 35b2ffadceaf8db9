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
	"github.com/sandtrail/sandtrail/executor/microvm"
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

func openBackend(s *settings.Settings, name settings.Backend, fleet, owner job.ID) (backend, error) {
	guest, err := findGuest(s)
	if err != nil && s.Slots > 0 {
		return nil, err
	}
	var certificates []byte
	if s.HostCertificates {
		if certificates = imagebuild.HostCertificates(); len(certificates) == 0 {
			return nil, errors.New("setting host_certificates: this host has none; name their PEM file in SSL_CERT_FILE")
		}
	}
	switch name {
	case settings.Bubblewrap:
		// Docker's sources are on the engine's host, which this process may not see.
		for i, m := range s.Mounts {
			if _, err := os.Stat(m.Source); err != nil {
				return nil, fmt.Errorf("setting mounts[%d]: %w", i, err)
			}
		}
		return bubblewrap.New(bubblewrap.Options{
			Guest: guest, Runtimes: s.Runtimes, Mounts: s.Mounts, Fleet: fleet.String(), Owner: owner.String(),
			Certificates: certificates, DiskDir: s.Workspaces.DiskDir,
		}), nil
	case settings.MicroVM:
		dir, err := s.MicroVMDir()
		if err != nil {
			return nil, err
		}
		return microvm.New(microvm.Options{
			Guest: guest, Fleet: fleet.String(), Owner: owner.String(), Dir: dir, DiskDir: s.Workspaces.DiskDir,
			Certificates: certificates, Emulate: s.MicroVM.Emulate,
		})
	default:
		return docker.New(docker.Options{
			Guest: guest, Fleet: fleet.String(), Owner: owner.String(), Runtime: s.Docker.Runtime, Mounts: s.Mounts, Certificates: certificates,
		})
	}
}

// startBackends opens and checks a worker's backends. The caller must call stop, even after an error.
func startBackends(ctx context.Context, s *settings.Settings, fleet, owner job.ID) (started []worker.Backend, stop func(), err error) {
	var toClose []backend
	stop = func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		for _, b := range toClose {
			if err := b.Close(ctx); err != nil {
				s.Logger().Warn("some boxes were left for another worker to remove", "error", err)
			}
		}
	}
	for _, name := range s.Backends() {
		b, err := openBackend(s, name, fleet, owner)
		if err != nil {
			return nil, stop, err
		} else if started = append(started, b); s.Slots == 0 {
			continue
		}
		if err := b.Check(ctx); err != nil {
			_ = b.Close(context.WithoutCancel(ctx)) // It would fail for the same cause.
			return nil, stop, err
		}
		if toClose = append(toClose, b); name == settings.MicroVM && s.MicroVM.Emulate {
			s.Logger().Warn("microVMs are emulated, which is no security boundary")
		}
		if name == settings.MicroVM && len(s.Mounts) > 0 {
			s.Logger().Warn("the setting mounts does not hold for jobs in microVMs, which see none of the host's folders")
		}
	}
	return started, stop, nil
}

// chooseBackend falls back on bubblewrap if no backend was named and no Docker engine can be used.
func chooseBackend(ctx context.Context, s *settings.Settings) {
	if s.Backend != "" || s.Docker.Runtime != "" {
		return
	}
	if err := withEngine(ctx, func(*docker.Backend) error { return nil }); err != nil {
		cli.Notify("Using bubblewrap, with this host's own programs: %v", err)
		s.Backend = string(settings.Bubblewrap)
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
