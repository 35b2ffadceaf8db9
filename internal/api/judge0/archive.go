package judge0

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

const (
	// maxArchiveEntries is above what a job may hold. It is checked before the archive is listed, which takes many times
	// its memory.
	maxArchiveEntries = 10 * job.MaxFiles
	zipEntrySignature = "PK\x01\x02"
)

// archive holds the files of additional_files by their clean paths.
type archive map[string]archivedFile

type archivedFile struct {
	content    string
	executable bool
}

// unzip never reads more than a job may hold, whatever sizes the archive claims.
func unzip(content []byte) (archive, error) {
	if len(content) == 0 {
		return nil, nil
	} else if bytes.Count(content, []byte(zipEntrySignature)) > maxArchiveEntries {
		return nil, fmt.Errorf("is past the limit of %d files", job.MaxFiles)
	}
	reader, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, errors.New("is not a zip archive")
	}
	files, bytesLeft := archive{}, int64(job.MaxInput)
	for _, entry := range reader.File {
		name := strings.ReplaceAll(entry.Name, `\`, "/")
		if entry.Mode().IsDir() || strings.HasSuffix(name, "/") || isFinderMetadata(name) {
			continue
		} else if len(files) == job.MaxFiles {
			return nil, fmt.Errorf("is past the limit of %d files", job.MaxFiles)
		}
		file := archivedFile{executable: entry.Mode()&0o100 != 0}
		if name, err = job.CleanPath(name); err == nil {
			file.content, err = extract(entry, bytesLeft)
		}
		if err != nil {
			return nil, fmt.Errorf("%.200q %w", entry.Name, err)
		}
		files[name], bytesLeft = file, bytesLeft-int64(len(file.content))
	}
	return files, nil
}

// isFinderMetadata reports whether a file is one that macOS adds to a zip unasked.
func isFinderMetadata(name string) bool {
	return strings.HasPrefix(name, "__MACOSX/") || path.Base(name) == ".DS_Store"
}

func extract(entry *zip.File, bytesLeft int64) (string, error) {
	if !entry.Mode().IsRegular() {
		return "", errors.New("is not a regular file")
	} else if entry.UncompressedSize64 > uint64(bytesLeft) {
		return "", fmt.Errorf("is past the limit of %v", job.MaxInput)
	}
	var text strings.Builder
	file, err := entry.Open()
	if err == nil {
		defer file.Close()
		_, err = io.Copy(&text, file) // It fails past the size that the entry claims.
	}
	if err != nil {
		return "", fmt.Errorf("cannot be read: %w", err)
	}
	return text.String(), nil
}

// addTo makes the archive's files those of a job.
func (a archive) addTo(j *job.Job) {
	j.Files, j.FileModes = map[string]string{}, map[string]job.FileMode{}
	for name, file := range a {
		if j.Files[name] = file.content; file.executable {
			j.FileModes[name] = 0o755
		}
	}
}
