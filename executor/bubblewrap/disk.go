package bubblewrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
)

// disk is a loop device that only one box's bwrap sees mounted.
type disk struct {
	device     *os.File
	mountPoint string
}

func (b *Backend) attachDisk(ctx context.Context, spec executor.BoxSpec) (*disk, error) {
	if os.Geteuid() != 0 {
		return nil, errors.New("with bubblewrap that needs a worker that is root")
	}
	mountPoint, err := b.treePath("disk")
	if err != nil {
		return nil, err
	}
	image, err := loopdisk.NewFile(b.options.DiskDir)
	if err != nil {
		return nil, err
	}
	defer image.Close()
	if err := cmp.Or(os.MkdirAll(mountPoint, 0o711), loopdisk.Format(ctx, image, int64(spec.Disk), executor.MaxFilesOn(spec.Disk))); err != nil {
		return nil, err
	}
	device, _, err := loopdisk.Attach(image)
	return &disk{device, mountPoint}, err
}

// mount gives the calling thread a mount namespace with the disk in it. The thread must be locked, and stay so until
// its goroutine ends, which ends the namespace.
func (d *disk) mount(owner int) error {
	err := unix.Unshare(unix.CLONE_NEWNS)
	if err == nil {
		err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	}
	if err == nil {
		err = unix.Mount(d.device.Name(), d.mountPoint, "ext4", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOATIME, loopdisk.MountOptions)
	}
	if err == nil {
		err = cmp.Or(os.Remove(filepath.Join(d.mountPoint, "lost+found")), os.Chown(d.mountPoint, owner, owner))
	}
	if err != nil {
		return fmt.Errorf("%w: mount it: %w", executor.ErrNoDisk, err)
	}
	return nil
}
