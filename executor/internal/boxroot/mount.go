// Package boxroot sets up the root file system of a box from inside, and bounds what the user root can do in it.
package boxroot

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Restricted are the flags of a mount whose files give no rights.
const Restricted = unix.MS_NOSUID | unix.MS_NODEV

// Mount makes the target if it is missing.
func Mount(source, target, kind string, flags uintptr, options string) error {
	_ = os.MkdirAll(target, 0o755) // Mounting reports what matters.
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}

// Bind shows source at target too, with other flags.
func Bind(source, target string, flags uintptr) error {
	return cmp.Or(Mount(source, target, "", unix.MS_BIND, ""), Remount(target, flags))
}

// Remount changes a mount's flags.
func Remount(target string, flags uintptr) error {
	return Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|flags, "")
}
