package judge0

import (
	"archive/zip"
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

// FilesystemField is the field that holds a zip of the program's folder after its run. It needs LoadFilesystem.
const FilesystemField = "post_execution_filesystem"

// LoadFilesystem reads the files that the job left. The zip is held in memory, so if they are larger than job.MaxInput
// the field stays null, and the submission's message says where to get them.
func (s *Submission) LoadFilesystem(ctx context.Context) error {
	files := s.Result.AllFiles()
	var total job.Size
	for _, blob := range files {
		total += job.Size(blob.Size)
	}
	if len(files) == 0 {
		return nil
	} else if total > job.MaxInput {
		s.Result.Message = strings.TrimSpace(fmt.Sprintf("%s\n%s is left out because the files are larger than %v; get them from /v1/jobs/%s/files",
			s.Result.Message, FilesystemField, job.MaxInput, s.Result.ID))
		return nil
	}
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: s.Result.FinishedAt})
		if err == nil {
			err = copyBlob(ctx, entry, files[name])
		}
		if err != nil {
			return fmt.Errorf("zip %q: %w", name, err)
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	s.filesystem = zipped.Bytes()
	return nil
}

func copyBlob(ctx context.Context, to io.Writer, blob job.Blob) error {
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(to, content)
	return err
}
