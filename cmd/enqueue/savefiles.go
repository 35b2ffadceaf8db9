package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// saveFiles writes a result's files under dir, and reports those that were left out. No path or link can lead outside
// dir.
func saveFiles(ctx context.Context, dir string, r job.Result) error {
	for _, skipped := range r.SkippedFiles {
		notifyLeftOut(skipped.Path, skipped.Reason)
	}
	root, err := openOutputFolder(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for path, content := range r.AllFiles() {
		local, failure := filepath.Localize(path)
		if failure == nil && isInGit(path) {
			notifyLeftOut(path, "git would run what a job put there")
			continue
		}
		if failure == nil {
			failure = root.MkdirAll(filepath.Dir(local), 0o755)
		}
		if failure == nil {
			failure = saveFile(ctx, root, local, content)
		}
		if failure != nil && err == nil {
			err = fmt.Errorf("save %q in %s: %w", path, dir, failure)
		}
	}
	return err
}

func openOutputFolder(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

func isInGit(path string) bool {
	return slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool { return strings.EqualFold(part, ".git") })
}

// saveFile leaves no file behind if the content does not arrive whole.
func saveFile(ctx context.Context, root *os.Root, name string, blob job.Blob) error {
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return err
	}
	_, err = spool.Copy(file, content)
	if err = cmp.Or(err, file.Close()); err != nil {
		_ = root.Remove(name)
	}
	return err
}
