package bubblewrap

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/userid"
	"github.com/sandtrail/sandtrail/job"
)

const searchPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// hostPaths are what a box sees of the host. Of /etc that is only what programs need in order to start.
var hostPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/java*", "/etc/python3*",
	"/etc/protocols", "/etc/services", "/etc/os-release",
}

var madeFiles = map[string]string{
	"/etc/hosts":         "127.0.0.1 localhost sandbox\n::1 localhost\n",
	"/etc/nsswitch.conf": "hosts: files dns\n",
}

// ownNetworkFiles are for a box with no network of the host's. bwrap writes the second while it still has
// the right to, and the guest can then listen on ports 53 and 443 with no capability.
var ownNetworkFiles = map[string]string{
	"/etc/resolv.conf": "nameserver 127.0.0.1\n",
	"/proc/sys/net/ipv4/ip_unprivileged_port_start": "0",
}

// invocation gathers bwrap's arguments, and the open files that they name.
type invocation struct {
	args  []string
	files []*os.File
}

func (v *invocation) add(args ...string) { v.args = append(v.args, args...) }

// pass returns the descriptor that a file will have in bwrap.
func (v *invocation) pass(file *os.File) string {
	v.files = append(v.files, file)
	return strconv.Itoa(2 + len(v.files))
}

func (v *invocation) close() {
	for _, file := range v.files {
		_ = file.Close()
	}
}

func (b *Backend) describe(v *invocation, spec executor.BoxSpec, sandbox *disk) error {
	v.add("--unshare-all", "--unshare-user", "--disable-userns", "--uid", "1000", "--gid", "1000", "--hostname", "sandbox",
		"--as-pid-1", "--die-with-parent", "--new-session", "--clearenv", "--setenv", "PATH", searchPath, "--chdir", "/",
		"--proc", "/proc", "--dev", "/dev")
	for _, pattern := range hostPaths {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			if target, err := os.Readlink(path); err == nil && filepath.Dir(path) == "/" {
				v.add("--symlink", target, path)
			} else {
				v.add("--ro-bind-try", path, path)
			}
		}
	}
	for dir, size := range map[string]job.Size{wire.Sandbox: spec.Disk, "/tmp": spec.Disk / 4, "/dev/shm": spec.Disk / 4} {
		if dir == wire.Sandbox && sandbox != nil {
			v.add("--bind", sandbox.mountPoint, dir)
		} else {
			v.add("--size", strconv.FormatInt(int64(size), 10), "--tmpfs", dir)
		}
	}
	// The guest can then save the files of a workspace whatever their modes. It reaches only the box's own user's.
	v.add("--cap-add", "CAP_DAC_OVERRIDE")
	for _, m := range slices.Concat(b.options.Mounts, spec.Mounts.All()) {
		v.add(map[bool]string{false: "--ro-bind", true: "--bind"}[m.Writable], m.Source, m.Target)
	}
	if spec.Tree.ID != "" {
		source, err := b.treePath(spec.Tree.ID)
		if err != nil {
			return err
		}
		v.add("--ro-bind", source, spec.Tree.Mount)
	}
	user, home := "sandbox", wire.Sandbox
	if aliases := wire.Aliases(spec.User); aliases != nil {
		user, home = spec.User, aliases[0]
		v.add("--setenv", wire.UserVariable, user)
		for _, alias := range aliases {
			v.add("--symlink", wire.Sandbox, alias)
		}
	}
	files := maps.Clone(madeFiles)
	files["/etc/passwd"] = "root:x:0:0::/:/bin/false\n" + user + ":x:1000:1000::" + home + ":/bin/bash\n"
	files["/etc/group"] = "root:x:0:\n" + user + ":x:1000:\n"
	if spec.HostNetwork {
		v.add("--share-net", "--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf")
	} else {
		maps.Copy(files, ownNetworkFiles)
	}
	if len(b.options.Certificates) > 0 {
		files[wire.CertificatesFile] = string(b.options.Certificates)
		for _, entry := range wire.CertificateEnv(wire.CertificatesFile) {
			v.add(append([]string{"--setenv"}, strings.SplitN(entry, "=", 2)...)...)
		}
	}
	for path, content := range files {
		fd, err := unix.MemfdCreate("file", unix.MFD_CLOEXEC)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), path)
		v.add("--perms", "0444", "--file", v.pass(file), path)
		if _, err := file.WriteAt([]byte(content), 0); err != nil {
			return fmt.Errorf("make %s: %w", path, err)
		}
	}
	// The guest is copied from an open file, since the box's user may not reach its folder.
	guest, err := os.Open(b.options.Guest)
	if err != nil {
		return err
	}
	v.add("--perms", "0555", "--file", v.pass(guest), wire.GuestProgram, "--remount-ro", "/dev", "--remount-ro", "/", wire.GuestProgram)
	return nil
}

// Start implements executor.Backend.
func (b *Backend) Start(ctx context.Context, spec executor.BoxSpec) (_ executor.Box, err error) {
	var sandbox *disk
	if spec.ImageUser != "" {
		return nil, errors.New("bubblewrap cannot give a box a writable root")
	} else if spec.OnDisk {
		if sandbox, err = b.attachDisk(ctx, spec); err != nil {
			return nil, fmt.Errorf("%w: %w", executor.ErrNoDisk, err)
		}
		defer sandbox.device.Close()
	}
	var v invocation
	defer v.close()
	if err := b.describe(&v, spec, sandbox); err != nil {
		return nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	_ = syscall.SetNonblock(ends[0], true) // So that Close interrupts Read. The guest sets its own end's mode.
	theirs := os.NewFile(uintptr(ends[1]), "worker")
	defer theirs.Close()
	c := &box{File: os.NewFile(uintptr(ends[0]), "guest"), exited: make(chan struct{})}
	c.command = exec.Command("bwrap", v.args...) //nolint:noctx // Remove ends it.
	c.command.Stdin, c.command.Stdout, c.command.Stderr, c.command.ExtraFiles = theirs, theirs, &c.stderr, v.files
	// In a group of its own, Ctrl-C does not reach a job that the worker is letting finish.
	c.command.Env, c.command.Dir, c.command.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		// Root would be exempt from the process limit, and own the host's files.
		id := uint32(userid.Random())
		c.command.SysProcAttr.Credential = &syscall.Credential{Uid: id, Gid: id}
	}
	started := make(chan error)
	go func() {
		defer close(c.exited)
		runtime.LockOSThread() // --die-with-parent watches the thread that forked.
		var err error
		if sandbox == nil {
			defer runtime.UnlockOSThread()
		} else {
			err = sandbox.mount(int(c.command.SysProcAttr.Credential.Uid))
		}
		if err == nil {
			err = c.command.Start()
		}
		if started <- err; err == nil {
			_ = c.command.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, errors.Join(fmt.Errorf("start bwrap: %w", err), c.Close())
	}
	return c, nil
}

type box struct {
	*os.File
	command *exec.Cmd
	stderr  wire.StderrHead
	exited  chan struct{}
}

func (c *box) Autopsy(ctx context.Context) (outOfMemory bool, cause string) {
	select {
	case <-c.exited:
		return false, strings.TrimSpace(fmt.Sprintf("%v %s", c.command.ProcessState, c.stderr))
	case <-ctx.Done():
		return false, "the guest does not answer"
	}
}

// Remove gives the guest a moment to end by itself, since bwrap then waits until all in the box is dead.
func (c *box) Remove(ctx context.Context) error {
	defer time.AfterFunc(time.Second, func() { _ = c.command.Process.Kill() }).Stop()
	select {
	case <-c.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
