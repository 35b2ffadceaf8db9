package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
)

// saveFiles writes a result's files under dir, and reports those that were left out. No path or link can lead outside
// dir.
func saveFiles(dir string, r job.Result) error {
	for _, skipped := range r.SkippedFiles {
		cli.Notify("enqueue: left out %s: %s", escape.Text(skipped.Path), skipped.Reason)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	write := func(path string, content []byte) {
		local, failure := filepath.Localize(path)
		if failure == nil && slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool { return strings.EqualFold(part, ".git") }) {
			cli.Notify("enqueue: left out %s: git would run what a job put there", escape.Text(path))
			return
		}
		if failure == nil {
			failure = root.MkdirAll(filepath.Dir(local), 0o755)
		}
		if failure == nil {
			failure = root.WriteFile(local, content, 0o644)
		}
		if failure != nil && err == nil {
			err = fmt.Errorf("save %q in %s: %w", path, dir, failure)
		}
	}
	for path, content := range r.Files {
		write(path, []byte(content))
	}
	for path, content := range r.FilesBase64 {
		write(path, content)
	}
	return err
}
