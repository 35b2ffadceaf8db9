package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
)

// ignoredNames lists the files and folders that are never copied into a job. They are not part of the work, and are
// often large or private.
var ignoredNames = []string{
	".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", "venv", ".tox", ".mypy_cache", ".pytest_cache", ".DS_Store", "__MACOSX",
}

// fileSet collects a job's files and keeps them within the job's limits.
type fileSet struct {
	files map[string]string
	size  job.Size
}

// readFiles reads the files of folders, and single files given as LOCAL or PATH=LOCAL.
func readFiles(dirs, singles []string) (map[string]string, error) {
	b := fileSet{files: map[string]string{}}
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

func (b *fileSet) addFolder(dir string) error {
	if info, err := os.Stat(dir); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s is not a folder; --file takes a single file", dir)
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		local := filepath.Join(dir, path)
		skip := func(reason string) { cli.Notify("enqueue: left out %s: %s", escape.Text(local), reason) }
		switch {
		case err != nil:
			return fmt.Errorf("read %s: %w", dir, err)
		case path != "." && slices.Contains(ignoredNames, entry.Name()):
			if skip("such are never copied"); entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
		case entry.Type()&fs.ModeSymlink != 0:
			skip("it is a symbolic link")
		case !entry.Type().IsRegular():
			skip("it is not a regular file")
		default:
			return b.add(path, local)
		}
		return nil
	})
}

func (b *fileSet) add(path, local string) error {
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

// readInput reads a file, or standard input for "-", and gives up as soon as it is too large for a job.
func readInput(path string) (string, error) {
	file, err := openInput(path)
	if err != nil {
		return "", err
	}
	var content strings.Builder
	_, err = io.Copy(&content, io.LimitReader(file, int64(job.MaxInput)+1))
	if content.Len() > int(job.MaxInput) {
		err = fmt.Errorf("%s is larger than the %v that a job may hold", file.Name(), job.MaxInput)
	}
	if file != os.Stdin {
		_ = file.Close()
	}
	return content.String(), err
}

func openInput(path string) (*os.File, error) {
	if path == "-" {
		return os.Stdin, nil
	}
	return os.Open(path)
}
