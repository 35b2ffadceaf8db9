// Package workerdir gives a worker a temporary folder. It is named for the fleet and the worker, so that another worker
// can remove it if this one dies.
package workerdir

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Dir is one worker's folder.
type Dir struct {
	// Path returns the folder, which it makes at the first call.
	Path func() (string, error)

	prefix, owner string
}

// New returns a folder in parent, or if that is empty, in the system's temporary directory.
func New(parent, purpose, fleet, owner string, mode fs.FileMode) *Dir {
	d := &Dir{prefix: filepath.Join(cmp.Or(parent, os.TempDir()), purpose+"-"+fleet+"_"), owner: owner}
	d.Path = sync.OnceValues(func() (string, error) {
		dir, err := os.MkdirTemp(filepath.Split(d.prefix + owner + "_"))
		if err != nil {
			return "", err
		}
		return dir, os.Chmod(dir, mode)
	})
	return d
}

// Sweep removes the folders of the fleet's workers that alive does not return.
func (d *Dir) Sweep(ctx context.Context, alive func(context.Context) ([]string, error)) error {
	folders, _ := filepath.Glob(d.prefix + "*")
	if len(folders) == 0 {
		return nil
	}
	spared, err := alive(ctx)
	for _, dir := range folders {
		if owner, _, _ := strings.Cut(strings.TrimPrefix(dir, d.prefix), "_"); err == nil && !slices.Contains(spared, owner) {
			_ = os.RemoveAll(dir) // It may be another user's.
		}
	}
	return err
}

// Remove removes this worker's folder.
func (d *Dir) Remove() (err error) {
	folders, _ := filepath.Glob(d.prefix + d.owner + "_*")
	for _, dir := range folders {
		err = errors.Join(err, os.RemoveAll(dir))
	}
	return err
}
