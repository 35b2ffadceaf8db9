package guest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/boxfs"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
)

var errSocket = errors.New("a TCP socket lingers")

// scratch is everything in the box that a job can change.
type scratch struct {
	owner account
	files *boxfs.FS
	// folders starts with wire.Sandbox.
	folders []folder
	ipc     []liveFile
	sockets []liveFile
	// entries is a buffer for reading folders.
	entries [8 << 10]byte
	// fault is the first failure to put a file; the next program reports it instead of starting.
	fault error
}

// checkDisk fails if a folder is not the disk that was made for this box. It may be another tenant's, so nothing may
// touch it before this.
func checkDisk(dir string) error {
	want := os.Getenv(wire.DiskVariable)
	if _ = os.Unsetenv(wire.DiskVariable); want == "" {
		return nil
	}
	mark, err := loopdisk.Mark(dir)
	if err == nil && mark != want {
		err = errors.New("it is not the disk that was made for this box")
	}
	if err != nil {
		return fmt.Errorf("check %s: %w", dir, err)
	}
	return nil
}

func openScratch(owner account, files *boxfs.FS) (*scratch, error) {
	s := &scratch{owner: owner, files: files}
	for _, dir := range []string{wire.Sandbox, "/tmp", "/dev/shm", "/dev/mqueue"} {
		fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if errors.Is(err, fs.ErrNotExist) && dir == "/dev/mqueue" {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("open %s: %w", dir, err)
		}
		s.folders = append(s.folders, folder{dir, fd})
	}
	// A kernel that lacks one of these tables lacks what it would list.
	for _, table := range []string{"shm", "msg", "sem"} {
		if file, err := openLive("/proc/sysvipc/" + table); err == nil {
			s.ipc = append(s.ipc, file)
		}
	}
	for _, table := range []string{"sockstat", "sockstat6"} {
		if file, err := openLive("/proc/net/" + table); err == nil {
			s.sockets = append(s.sockets, file)
		}
	}
	// A box on the host's network sees the host's sockets, and so fails the check and is used once.
	err := s.reset()
	if errors.Is(err, errSocket) {
		err = nil
	}
	return s, errors.Join(err, os.Chown(wire.Sandbox, owner.id, owner.id))
}

// reset removes all that a job left, whose processes must be dead, and then checks. What cannot be removed fails the check.
func (s *scratch) reset() error {
	s.fault = nil
	for _, f := range s.folders {
		if err := f.empty(s.entries[:]); err != nil {
			return fmt.Errorf("empty %s: %w", f.path, err)
		}
	}
	// The job owns /sandbox itself, so it can also have changed its mode and attributes.
	if _, err := rawCall(unix.SYS_FCHMOD, s.folders[0].fd, 0o755, 0); err != nil {
		return fmt.Errorf("restore the mode of %s: %w", wire.Sandbox, err)
	}
	var buffer [1024]byte
	n, err := rawTransfer(unix.SYS_FLISTXATTR, s.folders[0].fd, buffer[:])
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return fmt.Errorf("list the attributes of %s: %w", wire.Sandbox, err)
	}
	for name := range strings.SplitSeq(string(buffer[:n]), "\x00") {
		if name != "" && !strings.HasPrefix(name, "security.") {
			return fmt.Errorf("%s has an extended attribute", wire.Sandbox)
		}
	}
	for _, table := range s.ipc {
		if bytes.Count(table.read(buffer[:]), []byte("\n")) > 1 {
			return errors.New("a System V IPC object is left")
		}
	}
	for _, table := range s.sockets {
		if text := table.read(buffer[:]); numberAfter(text, "TCP: inuse ")+numberAfter(text, "TCP6: inuse ")+numberAfter(text, " tw ") > 0 {
			return errSocket
		}
	}
	return nil
}

// folder is one that jobs can write to.
type folder struct {
	path string
	fd   int
}

// empty removes the folder's entries, and reads it again until it finds none.
func (f folder) empty(buffer []byte) error {
	for {
		names, err := f.list(buffer)
		if err != nil || len(names) == 0 {
			return err
		}
		for _, name := range names {
			if err := os.RemoveAll(path.Join(f.path, name)); err != nil {
				return err
			}
		}
	}
}

func (f folder) list(buffer []byte) (names []string, err error) {
	if _, err := rawCall(unix.SYS_LSEEK, f.fd, 0, io.SeekStart); err != nil {
		return nil, err
	}
	for {
		n, err := rawTransfer(unix.SYS_GETDENTS64, f.fd, buffer)
		if n == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}
