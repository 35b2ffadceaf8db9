package pkgcache

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	// maxSavedAge is how long a saved set is used, so that a package without a pinned version does not stay old for good.
	maxSavedAge  = 7 * 24 * time.Hour
	savedSuffix  = ".tar"
	draftPattern = "draft-*"
	// maxDraftAge is past the time that any worker takes to write one.
	maxDraftAge = 24 * time.Hour
)

// Saved keeps the archives of the newest sets in a folder, where they outlast the worker. Workers can share it.
type Saved struct {
	Dir  string
	Size int
}

func (s Saved) path(key string) string {
	return filepath.Join(s.Dir, fmt.Sprintf("%x%s", sha256.Sum256([]byte(key)), savedSuffix))
}

// Open returns the archive of the set with a key, or fs.ErrNotExist.
func (s Saved) Open(key string) (io.ReadCloser, error) {
	if info, err := os.Stat(s.path(key)); s.Dir == "" || err != nil || time.Since(info.ModTime()) > maxSavedAge {
		return nil, fs.ErrNotExist
	}
	return os.Open(s.path(key))
}

// Draft is an archive that is being saved. It must be closed.
type Draft struct {
	saved Saved
	key   string
	file  *os.File
	err   error
}

// NewDraft starts to save the set with a key. Any failure is reported by Commit, since the set can be used all the same.
func (s Saved) NewDraft(key string) *Draft {
	d := &Draft{saved: s, key: key}
	if s.Dir == "" {
		return d
	} else if d.err = os.MkdirAll(s.Dir, 0o700); d.err == nil {
		d.file, d.err = os.CreateTemp(s.Dir, draftPattern)
	}
	return d
}

// Write never fails.
func (d *Draft) Write(data []byte) (int, error) {
	if d.file != nil && d.err == nil {
		_, d.err = d.file.Write(data)
	}
	return len(data), nil
}

// Commit makes the archive the set's, and removes the oldest that are past the folder's size.
func (d *Draft) Commit() error {
	if d.file == nil || d.err != nil {
		return d.err
	} else if err := d.file.Sync(); err != nil {
		return err
	}
	defer d.saved.prune()
	return os.Rename(d.file.Name(), d.saved.path(d.key))
}

// Close discards an archive that was not committed.
func (d *Draft) Close() {
	if d.file != nil {
		_, _ = d.file.Close(), os.Remove(d.file.Name())
	}
}

func (s Saved) prune() {
	entries, _ := os.ReadDir(s.Dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	kept := 0
	for _, f := range files {
		expired := time.Since(f.ModTime()) > maxDraftAge
		if strings.HasSuffix(f.Name(), savedSuffix) {
			kept++
			expired = kept > s.Size || time.Since(f.ModTime()) > maxSavedAge
		}
		if expired {
			_ = os.Remove(filepath.Join(s.Dir, f.Name())) // Another worker may have done so.
		}
	}
}
