// Package bubblewrap makes boxes with bwrap, for hosts with no Docker and users who are not root. A box
// has the host's own programs, read-only, and is used once.
package bubblewrap

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/workerdir"
	"github.com/sandtrail/sandtrail/job"
)

// Options say what boxes hold.
type Options struct {
	// Guest is the path of the guest program.
	Guest string
	// Runtimes says which programs each image stands for.
	Runtimes map[string]executor.Runtime
	Mounts   []executor.Mount
	// Certificates, if set, are the PEM certificates that jobs trust.
	Certificates []byte
	// DiskDir is where the disks of workspaces take room. The default is the system's temporary directory.
	DiskDir string
	// Fleet is shared by all workers of one database, and Owner is unique to this one.
	Fleet, Owner string
}

// Backend implements executor.Backend.
type Backend struct {
	options Options
	trees   *workerdir.Dir
}

// New does not try bwrap; Check does.
func New(options Options) *Backend {
	// Others can enter the folder, as a box's user must, but cannot list it.
	return &Backend{options: options, trees: workerdir.New("", "sandtrail-packages", options.Fleet, options.Owner, 0o711)}
}

// Describe implements executor.Backend.
func (b *Backend) Describe() string { return "bubblewrap" }

// Enforcement implements executor.Backend.
func (b *Backend) Enforcement() string {
	return "memory and CPU time by polling, processes by rlimit, cpus by affinity"
}

// SingleUse implements executor.Backend. The job is the guest's own user, so no clean-up could be trusted.
func (b *Backend) SingleUse() bool { return true }

// Images implements executor.Backend: there are none.
func (b *Backend) Images(context.Context) ([]executor.Image, error) { return nil, nil }

// SeparatesBoxes implements executor.Separator.
func (b *Backend) SeparatesBoxes() bool {
	return !slices.ContainsFunc(b.options.Mounts, func(m executor.Mount) bool { return m.Writable })
}

// Check implements executor.Backend by running a job, since many things can forbid user namespaces.
func (b *Backend) Check(ctx context.Context) error {
	if _, err := exec.LookPath("bwrap"); err != nil {
		return errors.New("bwrap is not installed; run `make setup`, or install the package bubblewrap")
	}
	boxes := executor.New(b, executor.Options{Logger: slog.New(slog.DiscardHandler)})
	defer boxes.Close()
	outcome, err := boxes.Try(ctx, "", job.Job{Cmd: "true"})
	if err == nil && outcome.Status != job.Succeeded {
		err = errors.New(outcome.Message)
	}
	if err != nil {
		return fmt.Errorf("bubblewrap cannot run a job; %s: %w", likelyCause(os.DirFS("/proc/sys")), err)
	}
	return nil
}

// likelyCause looks among the kernel's settings for one that denies bwrap its user namespace.
func likelyCause(sysctls fs.FS) string {
	for _, s := range []struct{ name, denying, cure string }{
		{"kernel/apparmor_restrict_unprivileged_userns", "1", "AppArmor denies it a user namespace, as on Ubuntu 24.04; " +
			"copy deploy/apparmor/sandtrail-bwrap to /etc/apparmor.d and run `sudo systemctl reload apparmor`"},
		{"kernel/unprivileged_userns_clone", "0", "the kernel denies it a user namespace; set the sysctl kernel.unprivileged_userns_clone to 1"},
		{"user/max_user_namespaces", "0", "the kernel denies it a user namespace; raise the sysctl user.max_user_namespaces"},
	} {
		if value, _ := fs.ReadFile(sysctls, s.name); strings.TrimSpace(string(value)) == s.denying {
			return s.cure
		}
	}
	return "it needs bwrap 0.8 or later, and permission to make user namespaces"
}

// Resolve implements executor.Backend. An image stands for the host's programs that its runtimes start,
// and its digest changes when one of them does.
func (b *Backend) Resolve(_ context.Context, image string) (string, error) {
	programs := map[string][]string{}
	for _, r := range b.options.Runtimes {
		programs[r.Image] = append(programs[r.Image], r.Programs...)
		for _, command := range [][]string{r.Compile, r.Run} {
			if r.Programs == nil && len(command) > 0 && !strings.Contains(command[0], "{") {
				programs[r.Image] = append(programs[r.Image], command[0])
			}
		}
	}
	for name, needed := range programs {
		if name == image || strings.HasPrefix(image, "host:") {
			if digest, ok := b.digest(needed); ok && (name == image || digest == image) {
				return digest, nil
			}
		}
	}
	return "", executor.ErrNoImage
}

func (b *Backend) digest(programs []string) (digest string, found bool) {
	sum := sha256.New()
	for _, program := range slices.Compact(slices.Sorted(slices.Values(programs))) {
		path, info := b.find(program)
		if info == nil {
			return "", false
		}
		_, _ = io.WriteString(sum, fmt.Sprintln(path, info.Size(), info.ModTime().UTC().Format(time.RFC3339Nano)))
	}
	return fmt.Sprintf("host:%x", sum.Sum(nil)), true
}

// find looks for a program where a box would.
func (b *Backend) find(program string) (string, os.FileInfo) {
	candidates := []string{program}
	if !filepath.IsAbs(program) {
		candidates = nil
		for dir := range strings.SplitSeq(searchPath, ":") {
			candidates = append(candidates, filepath.Join(dir, program))
		}
	}
	for _, path := range candidates {
		for _, m := range b.options.Mounts {
			if rest, inside := strings.CutPrefix(path+"/", m.Target+"/"); inside {
				path = filepath.Join(m.Source, rest)
				break
			}
		}
		if info, err := os.Stat(path); err == nil {
			return path, info
		}
	}
	return "", nil
}
