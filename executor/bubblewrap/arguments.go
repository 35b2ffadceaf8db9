package bubblewrap

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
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
