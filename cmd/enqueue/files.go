package main

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// ignoredNames lists the files and folders that are never copied into a job. They are not part of the work, and are
// often large or private.
var ignoredNames = []string{
	".git", ".hg", ".svn", "node_modules", "__pycache__", ".venv", "venv", ".tox", ".mypy_cache", ".pytest_cache", ".DS_Store", "__MACOSX",
}

// maxInlineFiles is how much of a job's files is read into memory. The others are read when they are uploaded.
const maxInlineFiles = 256 * job.KiB

// fileSet collects a job's files and keeps them within the job's limits.
type fileSet struct {
	files        map[string]string
	blobs        map[string]job.Blob
	modes        map[string]job.FileMode
	links        map[string]string
	size, inline job.Size
}

func newFileSet() *fileSet {
	return &fileSet{files: map[string]string{}, blobs: map[string]job.Blob{}, modes: map[string]job.FileMode{}, links: map[string]string{}}
}

// readFiles reads the files of folders, and single files given as LOCAL or PATH=LOCAL.
func readFiles(dirs, singles []string) (*fileSet, error) {
	b := newFileSet()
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
		// A mode puts a job in a format that older workers leave, so a single file keeps only one that lets it run.
		if b.modes[path]&0o100 == 0 {
			delete(b.modes, path)
		}
	}
	return b, nil
}

func (b *fileSet) addFolder(dir string) error {
	if info, err := os.Stat(dir); err != nil {
		return err
	} else if !info.IsDir() {
		return fmt.Errorf("%s is not a folder; --file takes a single file", dir)
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		local := filepath.Join(dir, path)
		skip := func(reason string) { notifyLeftOut(local, reason) }
		switch {
		case err != nil:
			return fmt.Errorf("read %s: %w", dir, err)
		case path != "." && slices.Contains(ignoredNames, entry.Name()):
			if skip("such are never copied"); entry.IsDir() {
				return fs.SkipDir
			}
		case entry.IsDir():
			if inside, err := os.ReadDir(local); err == nil && len(inside) == 0 && path != "." {
				skip("it is an empty folder")
			}
		case entry.Type()&fs.ModeSymlink != 0:
			target, err := os.Readlink(local)
			b.links[path] = filepath.ToSlash(target)
			return err
		case !entry.Type().IsRegular():
			skip("it is not a regular file")
		default:
			return b.add(path, local)
		}
		return nil
	})
}

func (b *fileSet) add(path, local string) error {
	_, repeated := b.files[path]
	if _, isBlob := b.blobs[path]; repeated || isBlob {
		return fmt.Errorf("%s would replace another file at %s", local, path)
	}
	text, blob, err := readContent(local, maxInlineFiles-b.inline)
	if info, err := os.Stat(local); err == nil && modeOf(info) != 0 && modeOf(info) != 0o644 {
		b.modes[path] = modeOf(info)
	}
	if blob != nil {
		b.blobs[path], b.size = *blob, b.size+job.Size(blob.Size)
	} else {
		b.files[path], b.size, b.inline = text, b.size+job.Size(len(text)), b.inline+job.Size(len(text))
	}
	if err == nil && (b.size > job.MaxFileData || len(b.files)+len(b.blobs)+len(b.links) > job.MaxFiles) {
		return fmt.Errorf("with %s the files pass the limit of %v in %d files", local, job.MaxFileData, job.MaxFiles)
	}
	return err
}

// modeOf returns a file's permissions, or 0 if it has none to keep.
func modeOf(info fs.FileInfo) job.FileMode {
	if runtime.GOOS == "windows" || !info.Mode().IsRegular() {
		return 0
	}
	return job.FileMode(info.Mode().Perm())
}

func notifyLeftOut(name, reason string) {
	cli.Notify("enqueue: left out %s: %s", escape.Text(name), reason)
}

// readContent reads a file, or standard input for "-". It returns text if that has at most room bytes, and else a blob.
func readContent(path string, room job.Size) (text string, blob *job.Blob, err error) {
	file, err := openInput(path)
	if err != nil {
		return "", nil, err
	} else if file != os.Stdin {
		defer file.Close()
	}
	start, err := io.ReadAll(io.LimitReader(file, int64(room)+1))
	if err != nil || job.Size(len(start)) <= room {
		return string(start), nil, err
	}
	tooLarge := fmt.Errorf("%s is larger than the %v that a job may hold", file.Name(), job.MaxFileData)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && job.Size(info.Size()) > job.MaxFileData {
		return "", nil, tooLarge
	} else if err == nil && info.Mode().IsRegular() && info.Size() > int64(room) && file != os.Stdin {
		hashed, err := job.FileBlob(path)
		return "", &hashed, err
	}
	// What cannot be read again is kept in a temporary file until the program ends.
	section, hash, err := spool.New("", 0).Add(io.MultiReader(bytes.NewReader(start), io.LimitReader(file, int64(job.MaxFileData))))
	if err == nil && job.Size(section.Size()) > job.MaxFileData {
		err = tooLarge
	}
	return "", &job.Blob{SHA256: hash, Size: section.Size(), Open: section.Open}, err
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
