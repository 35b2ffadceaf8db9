package vm

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/boxroot"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
)

// The box's root is an overlay. From the bottom, its layers are the image, what Init adds, and the box's changes.
const (
	rootDir  = "/box"
	imageDir = "/image"
	addedDir = "/added"
	stateDir = "/state"
	upperDir = stateDir + "/upper"
)

var addedFiles = map[string]string{
	"/etc/hostname":    "sandbox\n",
	"/etc/hosts":       "127.0.0.1 localhost sandbox\n::1 localhost\n",
	"/etc/resolv.conf": "nameserver 127.0.0.1\n",
}

// device returns the disk that has a serial number, or "", which fails to mount.
func device(serial string) string {
	disks, _ := filepath.Glob("/sys/block/vd*")
	for _, disk := range disks {
		if found, _ := os.ReadFile(disk + "/serial"); strings.TrimSpace(string(found)) == serial {
			return "/dev/" + filepath.Base(disk)
		}
	}
	return ""
}

// mountRoot builds all of the box's files but /proc, which only a process in the box can mount.
func mountRoot(box Box) error {
	unix.Umask(0)
	defer unix.Umask(0o022)
	if err := cmp.Or(mountLayers(box), mountDevices(), mountFolders(box)); err != nil {
		return err
	}
	err := cmp.Or(
		boxroot.Bind(wire.GuestDir, rootDir+wire.GuestDir, unix.MS_RDONLY),
		boxroot.Bind("/sys", rootDir+"/sys", unix.MS_RDONLY|boxroot.Restricted), boxroot.Bind(boxCgroup, rootDir+"/sys/fs/cgroup", unix.MS_RDONLY|boxroot.Restricted),
	)
	if err == nil && box.PackagesMount != "" {
		err = boxroot.Mount(device(PackagesDisk), rootDir+box.PackagesMount, "erofs", unix.MS_RDONLY|boxroot.Restricted, "")
	}
	if err != nil || box.isWritable() {
		return err
	}
	// The guest adds the job's user to /etc.
	return cmp.Or(boxroot.Bind(rootDir+"/etc", rootDir+"/etc", boxroot.Restricted), boxroot.Remount(rootDir, unix.MS_RDONLY|boxroot.Restricted))
}

func mountLayers(box Box) error {
	err := cmp.Or(boxroot.Mount("tmpfs", addedDir, "tmpfs", 0, "mode=755"), os.Mkdir(imageDir, 0o755))
	for _, dir := range slices.Concat([]string{"/dev", "/etc", "/proc", "/sys", "/tmp", wire.GuestDir, wire.Sandbox, box.PackagesMount}, box.Aliases) {
		err = cmp.Or(err, os.MkdirAll(addedDir+dir, 0o755))
	}
	for path, content := range addedFiles {
		err = cmp.Or(err, os.WriteFile(addedDir+path, []byte(content), 0o644))
	}
	if slices.Contains(box.Disks, ImageDisk) {
		err = cmp.Or(err, boxroot.Mount(device(ImageDisk), imageDir, "erofs", unix.MS_RDONLY, ""))
	}
	if box.isWritable() {
		const programs = addedDir + "/usr/local/bin/"
		err = cmp.Or(err, boxroot.Mount(device(WorkspaceDisk), stateDir, "ext4", unix.MS_NOATIME, loopdisk.MountOptions),
			os.MkdirAll(programs, 0o755), os.Symlink(wire.GuestProgram, programs+SudoName), os.Chmod(wire.GuestProgram, 0o755|fs.ModeSetuid))
	} else {
		err = cmp.Or(err, boxroot.Mount("tmpfs", stateDir, "tmpfs", 0, ""))
	}
	// With userxattr the upper layer holds whole files and no redirects, so a snapshot of it needs nothing of the image.
	const layers = "userxattr,lowerdir=" + addedDir + ":" + imageDir + ",upperdir=" + upperDir + ",workdir=" + stateDir + "/work"
	return cmp.Or(err, os.Mkdir(upperDir, 0o755), os.Mkdir(stateDir+"/work", 0o700), boxroot.Mount("overlay", rootDir, "overlay", unix.MS_NODEV, layers))
}

// mountDevices gives the box no disk, no console and no way to the stream.
func mountDevices() error {
	const dir = rootDir + "/dev/"
	err := boxroot.Mount("tmpfs", dir, "tmpfs", unix.MS_NOSUID, "mode=755")
	for name, number := range map[string][2]uint32{"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}} {
		err = cmp.Or(err, unix.Mknod(dir+name, unix.S_IFCHR|0o666, int(unix.Mkdev(number[0], number[1]))))
	}
	for name, target := range map[string]string{"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"} {
		err = cmp.Or(err, os.Symlink(target, dir+name))
	}
	return cmp.Or(err,
		boxroot.Mount("devpts", dir+"pts", "devpts", unix.MS_NOSUID, "ptmxmode=666,mode=620"), boxroot.Mount("mqueue", dir+"mqueue", "mqueue", boxroot.Restricted, ""),
		os.Mkdir(dir+"shm", 0o755), boxroot.Remount(dir, unix.MS_RDONLY|unix.MS_NOSUID))
}

func mountFolders(box Box) (err error) {
	for _, f := range box.Folders {
		err = cmp.Or(err, boxroot.Mount("tmpfs", rootDir+f.Path, "tmpfs", boxroot.Restricted, fmt.Sprintf("size=%d,nr_inodes=%d", f.Bytes, f.Files)))
	}
	if box.isWritable() {
		err = cmp.Or(err, os.Mkdir(stateDir+wire.Sandbox, 0o755), boxroot.Bind(stateDir+wire.Sandbox, rootDir+wire.Sandbox, boxroot.Restricted|unix.MS_NOATIME))
	}
	for _, alias := range box.Aliases {
		err = cmp.Or(err, boxroot.Mount(rootDir+wire.Sandbox, rootDir+alias, "", unix.MS_BIND, ""))
	}
	return err
}
