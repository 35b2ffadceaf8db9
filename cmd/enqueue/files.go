package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/job"
)

// clutter is what a folder holds that is no part of the work, and is often large or private.
var clutter = []string{
	".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", "venv", ".tox", ".mypy_cache", ".pytest_cache", ".DS_Store", "__MACOSX",
}

// bundle is a job's files, as they are read.
type bundle struct {
	files map[string]string
	size  job.Size
}

// gather reads the files of folders, and single files given as LOCAL or PATH=LOCAL.
func gather(dirs, singles []string) (map[string]string, error) {
	b := bundle{files: map[string]string{}}
	for _, dir := range dirs {
		if err := b.addFolder(dir); err != nil {
			return nil, err
		}
	}
	for _, single := range singles {
		path, local, renamed := strings.Cut(single, "=")
		if _, err := os.Stat(single); !renamed || err == nil {
			path, local = filepath.Base(single), single
		}
		if err := b.add(path, local); err != nil {
			return nil, err
		}
	}
	return b.files, nil
}

func (b *bundle) addFolder(dir string) error {
	if info, err := os.Stat(dir); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s is not a folder; --file takes a single file", dir)
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		local := filepath.Join(dir, path)
		leave := func(reason string) { cli.Say("enqueue: left out %s: %s", cli.Plain(local), reason) }
		switch {
		case err != nil:
			return fmt.Errorf("read %s: %w", dir, err)
		case path != "." && slices.Contains(clutter, entry.Name()):
			if leave("such are never copied"); entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
		case entry.Type()&fs.ModeSymlink != 0:
			leave("it is a symbolic link")
		case !entry.Type().IsRegular():
			leave("it is not a regular file")
		default:
			return b.add(path, local)
		}
		return nil
	})
}

func (b *bundle) add(path, local string) error {
	content, err := readInput(local)
	if _, repeated := b.files[path]; repeated {
		return fmt.Errorf("%s would replace another file at %s", local, path)
	}
	b.files[path], b.size = content, b.size+job.Size(len(content))
	if err == nil && (b.size > job.MaxInput || len(b.files) > job.MaxFiles) {
		return fmt.Errorf("with %s the files pass the limit of %v in %d files", local, job.MaxInput, job.MaxFiles)
	}
	return err
}

// save writes a result's files under dir, and says what was left out. No path or link leads out of dir.
func save(dir string, r job.Result) error {
	for _, skipped := range r.SkippedFiles {
		cli.Say("enqueue: left out %s: %s", cli.Plain(skipped.Path), skipped.Reason)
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
			cli.Say("enqueue: left out %s: git would run what a job put there", cli.Plain(path))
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
