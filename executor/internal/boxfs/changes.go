package boxfs

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// A writable root is saved from its upper layer, and restored through the overlay, whose layers must not be changed
// while it is mounted.

const overlayPrefix = "user.overlay."

func (f *FS) walkChanges(visit func(e wire.Entry, skipped error) error) error {
	top, err := f.Changes.Open(".")
	if err != nil {
		return err
	}
	defer top.Close()
	return (&walker{FS: f, visit: visit, attributes: true}).entry(int(top.Fd()), ".", "/")
}

// scanned returns the place of a path that a scan has sent.
func (f *FS) scanned(name string) Place {
	if path.IsAbs(name) && f.Changes != nil {
		return Place{f.Changes, name[1:]}
	}
	return Place{f.Sandbox, name}
}

// enterRoot finishes the sandbox, and goes on to the changes to the root.
func (r *restorer) enterRoot(e wire.Entry) error {
	if r.Changes == nil {
		return errors.New("the snapshot has changes to the root, which only a workspace with isolation vm can take")
	} else if err := r.leave(""); err != nil {
		return err
	}
	top, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	r.above = []openFolder{{e, top}}
	return err
}

// clearForChange removes what the image has at an entry's path, unless both are folders that merge.
func clearForChange(e wire.Entry) error {
	if existing, err := os.Lstat(e.Path); err == nil && existing.IsDir() &&
		e.Mode&wire.TypeMask == wire.TypeFolder && !slices.Contains(e.Attributes, wire.Opaque) {
		return nil
	}
	return os.RemoveAll(e.Path)
}

func withoutOverlayAttributes(attributes []string) []string {
	return slices.DeleteFunc(slices.Clone(attributes), func(attribute string) bool { return strings.HasPrefix(attribute, overlayPrefix) })
}
