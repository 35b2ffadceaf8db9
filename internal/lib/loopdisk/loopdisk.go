//go:build linux

// Package loopdisk makes file systems of a fixed size, each in a sparse file behind a loop device. The file has no
// name, and the device frees itself with its last user, so no crash leaves either behind.
package loopdisk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"

	"golang.org/x/sys/unix"
)

// MountOptions keep the kernel from filling the sparse file, and return freed blocks to the host. The disk does not
// outlive its box, so it needs no write barriers.
const MountOptions = "noinit_itable,discard,nobarrier"

const (
	blockSize = 4096
	inodeSize = 256
)

// NewFile returns an empty file in dir that has no name.
func NewFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "sandtrail-disk-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// Format makes an ext4 file system in an empty file, with room for about so many bytes and files.
func Format(ctx context.Context, file *os.File, size, files int64) error {
	return format(ctx, file, size, files, "0:0")
}

// Root is the host's user and group for which root stands in a box. It is zero unless the box has a user namespace.
type Root struct{ User, Group int }

// FormatMarked is Format for a disk that is mounted by its device's name, which may be another disk's by then. It
// returns what Mark gives, in the box, for this disk alone.
func FormatMarked(ctx context.Context, file *os.File, size, files int64, root Root) (mark string, err error) {
	least, count := 1<<30, 1<<30
	if root != (Root{}) {
		least, count = 1, 65533 // The namespace maps no more.
	}
	user, group := least+rand.N(count), least+rand.N(count)
	return fmt.Sprintf("%d:%d", user, group), format(ctx, file, size, files, fmt.Sprintf("%d:%d", root.User+user, root.Group+group))
}

// Mark returns the mark of the disk that is mounted at dir. That is the owner and group of its root, so it lasts until
// the disk is given to a user. The file system's id would not do, since gVisor hides it.
func Mark(dir string) (string, error) {
	var root unix.Stat_t
	err := unix.Stat(dir, &root)
	return fmt.Sprintf("%d:%d", root.Uid, root.Gid), err
}

func format(ctx context.Context, file *os.File, size, files int64, owner string) error {
	program, err := exec.LookPath("mke2fs")
	if err != nil {
		program = "/sbin/mke2fs" // Only root has it on its PATH.
	}
	const reservedInodes, fixedOverhead = 16, 24 * blockSize
	files += reservedInodes
	// Files may take a few more blocks when they are restored than they did. Without a reserve for root, who restores them,
	// the snapshot of a full disk might not fit on the next.
	reserve := size/256 + 64*blockSize
	total := size + reserve + files*inodeSize + size/1024 + fixedOverhead
	if err := file.Truncate(total); err != nil {
		return err
	}
	command := exec.CommandContext(ctx, program, "-q", "-F", "-t", "ext4", "-b", strconv.Itoa(blockSize), "-I", strconv.Itoa(inodeSize),
		"-m", fmt.Sprintf("%f", min(100*float64(reserve)/float64(total), 50)), "-N", strconv.FormatInt(files, 10), "-O", "^has_journal,^resize_inode,sparse_super2",
		"-E", "lazy_itable_init=1,nodiscard,num_backup_sb=0,root_owner="+owner, "/proc/self/fd/3")
	command.ExtraFiles = []*os.File{file}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("run mke2fs, of the package e2fsprogs: %w %s", err, bytes.TrimSpace(output))
	}
	return nil
}

// Attach returns a loop device of the file, and its number. The device goes once it is closed and not mounted.
func Attach(file *os.File) (device *os.File, number int, err error) {
	control, err := openDevice("/dev/loop-control", unix.S_IFCHR, unix.Mkdev(10, 237))
	if err != nil {
		return nil, 0, err
	}
	defer control.Close()
	// Direct I/O keeps the host from caching each block a second time.
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Size: blockSize, Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR | unix.LO_FLAGS_DIRECT_IO}}
	for range 100 {
		if number, err = unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE); err != nil {
			break
		}
		if device, err = openDevice(Path(number), unix.S_IFBLK, unix.Mkdev(7, uint32(number))); err != nil {
			break
		}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			return device, number, nil
		}
		if _ = device.Close(); !errors.Is(err, unix.EBUSY) { // Another process took it first.
			break
		}
	}
	return nil, 0, fmt.Errorf("attach a loop device: %w", err)
}

// Path is where the host has a loop device.
func Path(number int) string { return "/dev/loop" + strconv.Itoa(number) }

// openDevice makes the device's node if it is missing, as it is in a container.
func openDevice(path string, kind uint32, number uint64) (*os.File, error) {
	_ = unix.Mknod(path, kind|0o600, int(number)) // Opening reports what matters.
	return os.OpenFile(path, os.O_RDWR, 0)
}
