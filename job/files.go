package job

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/glob"
)

// MaxFiles bounds the number of a job's files, and of those that it brings back.
const MaxFiles = 10000

const (
	maxPath    = 1024
	maxOutputs = 100
	maxSources = MaxFiles + 1 // The code itself may be among them.
	// reserved starts the names in /sandbox that Sandtrail keeps for itself.
	reserved = ".sandtrail"
)

// CleanPath returns a path under /sandbox in its shortest relative form, or says why it is not one.
func CleanPath(name string) (string, error) {
	if name == "/sandbox" {
		return ".", nil
	}
	name = strings.TrimPrefix(name, "/sandbox/")
	clean := path.Clean(name)
	switch {
	case validateText("", name, maxPath) != nil:
		return "", fmt.Errorf("must be UTF-8 of at most %d bytes, with no NUL", maxPath)
	case name == "" || !fs.ValidPath(clean) || slices.Contains(strings.Split(name, "/"), ".."):
		return "", errors.New("must be a path inside /sandbox")
	case strings.HasPrefix(clean, reserved):
		return "", fmt.Errorf("names that start with %s are reserved", reserved)
	case slices.ContainsFunc(strings.Split(clean, "/"), func(part string) bool { return len(part) > maxName }):
		return "", fmt.Errorf("has a part longer than %d bytes", maxName)
	}
	return clean, nil
}

func (j Job) validateFiles() error {
	if n := len(j.Files) + len(j.FileBlobs) + len(j.Links); n > MaxFiles {
		return invalid("files", "there are %d; the limit is %d", n, MaxFiles)
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(j.Files)), maps.Keys(j.FileBlobs))
	names = slices.AppendSeq(names, maps.Keys(j.Links))
	slices.Sort(names)
	// contents maps each clean path to the name under which it was given.
	contents := make(map[string]string, len(names))
	for _, name := range names {
		clean, err := CleanPath(name)
		_, repeated := contents[clean]
		switch {
		case err != nil:
			return invalid(j.fileField(name), "%.200q %v", name, err)
		case clean == "." || strings.HasSuffix(name, "/"):
			return invalid(j.fileField(name), "%.200q names a folder, not a file", name)
		case strings.Contains(name, `\`):
			return invalid(j.fileField(name), `%.200q has a backslash; folders are parted with /`, name)
		case repeated:
			return invalid(j.fileField(name), "%.200q is given twice", clean)
		}
		contents[clean] = name
	}
	if j.FileName != "" {
		if name, both := contents[j.FileName]; both && !j.holdsCode(name) {
			return invalid("file_name", "%q is in files too, with another content", j.FileName)
		}
		contents[j.FileName] = j.FileName
	}
	for name, given := range contents {
		if file := fileAt(contents, path.Dir(name)); file != "" {
			return invalid(j.fileField(given), "%.200q cannot be both a file and the folder of %.200q", file, name)
		}
	}
	if len(j.Sources) > maxSources {
		return invalid("sources", "there are %d; the limit is %d", len(j.Sources), maxSources)
	}
	for i, name := range j.Sources {
		if clean, _ := CleanPath(name); contents[clean] == "" || j.Cmd != "" {
			return invalid(fmt.Sprintf("sources[%d]", i), "%.200q is not one of the files of a job that has code", name)
		}
	}
	if j.Process && path.IsAbs(j.Workdir) {
		if err := validateText("workdir", j.Workdir, maxPath); err != nil {
			return err
		}
	} else if j.Workdir != "" {
		dir, err := CleanPath(j.Workdir)
		if err != nil {
			return invalid("workdir", "%.200q %v", j.Workdir, err)
		} else if file := fileAt(contents, dir); file != "" {
			return invalid("workdir", "%.200q is a file", file)
		}
	}
	return cmp.Or(j.validateModesAndLinks(), j.validateOutputs())
}

func (j Job) validateModesAndLinks() error {
	for name, mode := range j.FileModes {
		_, isText := j.Files[name]
		if _, isBlob := j.FileBlobs[name]; !isText && !isBlob {
			return invalid("file_modes", "%.200q is not one of the job's files", name)
		} else if mode == 0 || mode > 0o777 {
			return invalid(fieldPath("file_modes", name), "must be from 001 to 777")
		}
	}
	for name, target := range j.Links {
		if target == "" {
			return invalid(fieldPath("links", name), "needs a target")
		} else if err := validateText(fieldPath("links", name), target, maxPath); err != nil {
			return err
		}
	}
	return nil
}

// fileField names the field that has a file.
func (j Job) fileField(name string) string {
	if _, isBlob := j.FileBlobs[name]; isBlob {
		return "file_blobs"
	} else if _, isLink := j.Links[name]; isLink {
		return "links"
	}
	return "files"
}

// holdsCode reports whether one of the job's files is the same as its code.
func (j Job) holdsCode(name string) bool {
	if blob, isBlob := j.FileBlobs[name]; isBlob {
		return blob.SHA256 == StringBlob(j.Code).SHA256
	}
	content, isText := j.Files[name]
	return isText && content == j.Code
}

// fileAt returns the file that stands where dir or a folder above it should be, if one does.
func fileAt(files map[string]string, dir string) string {
	for ; dir != "."; dir = path.Dir(dir) {
		if _, taken := files[dir]; taken {
			return dir
		}
	}
	return ""
}

func (j Job) validateOutputs() error {
	if len(j.Outputs) > maxOutputs {
		return invalid("outputs", "there are %d; the limit is %d", len(j.Outputs), maxOutputs)
	}
	for _, pattern := range j.Outputs {
		if _, err := CleanPath(pattern); err != nil {
			return invalid("outputs", "%.200q %v", pattern, err)
		} else if !glob.Valid(pattern) {
			return invalid("outputs", "%.200q is not a valid glob", pattern)
		}
	}
	return nil
}
