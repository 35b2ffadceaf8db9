package boxroot

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// OverlayArgument has the guest program call Overlay. It comes before the other arguments.
const OverlayArgument = "overlay-root"

// StateDir is where the container has the file system that takes both /sandbox and the changes to the root, so that one
// limit holds for them.
const StateDir = "/.state"

const (
	addedDir = StateDir + "/added"
	upperDir = StateDir + "/upper"
	workDir  = StateDir + "/work"
	newRoot  = StateDir + "/root"
)

// Overlay replaces a container's read-only root with a writable overlay of it. It returns the upper layer, unless that is
// in memory, where older kernels cannot mark it up for reading. The caller must then install its system call filter, and
// call DropCapabilities.
func Overlay() (changes *os.Root, err error) {
	if os.Getpid() != 1 {
		return nil, errors.New("must be process 1 of a box; workers start it by themselves")
	}
	mounts, err := procfs.GetMounts()
	if err != nil {
		return nil, err
	}
	var state unix.Statfs_t
	err = unix.Statfs(StateDir, &state)
	for _, dir := range []string{addedDir + wire.Sandbox, upperDir, workDir, StateDir + wire.Sandbox} {
		err = cmp.Or(err, os.MkdirAll(dir, 0o755))
	}
	layers := "lowerdir=" + addedDir + ":/,upperdir=" + upperDir + ",workdir=" + workDir
	if err == nil && state.Type != unix.TMPFS_MAGIC {
		layers += ",userxattr" // The upper layer then holds whole files and no redirects.
		changes, err = os.OpenRoot(upperDir)
	}
	err = cmp.Or(err, Mount("overlay", newRoot, "overlay", unix.MS_NODEV, layers), Bind(StateDir+wire.Sandbox, newRoot+wire.Sandbox, Restricted))
	for _, point := range carried(mounts) {
		err = cmp.Or(err, Mount(point, newRoot+point, "", unix.MS_MOVE, ""))
	}
	if err == nil {
		err = cmp.Or(os.Chdir(newRoot), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"), BoundCapabilities())
	}
	if err != nil {
		return nil, fmt.Errorf("make the root writable: %w", err)
	}
	return changes, nil
}

// carried returns the engine's mounts that the new root keeps. The empty, read-only ones only cover the image's volumes.
func carried(mounts []*procfs.MountInfo) (points []string) {
	root := mounts[max(slices.IndexFunc(mounts, func(m *procfs.MountInfo) bool { return m.MountPoint == "/" }), 0)]
	for _, m := range mounts {
		_, readOnly := m.Options["ro"]
		if m.ParentID == root.MountID && m.MountPoint != StateDir && (m.FSType != "tmpfs" || !readOnly) {
			points = append(points, m.MountPoint)
		}
	}
	return points
}
