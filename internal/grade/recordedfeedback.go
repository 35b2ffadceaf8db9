package grade

import (
	"archive/zip"
	"context"
	"io"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// JobReader returns a job as it was submitted, and its result.
type JobReader func(context.Context, job.ID) (job.Job, job.Result, error)

// WriteFeedback writes a zip archive of the files that Feedback would. The record does not say which unit tests are
// hidden, so all of them count as hidden.
func (g *Gradebook) WriteFeedback(ctx context.Context, out io.Writer, read JobReader) error {
	archive, f := zip.NewWriter(out), newFeedback(g.Problem)
	for _, row := range g.Rows {
		if row.Skipped == "" && !row.ID.IsZero() {
			j, result, err := read(ctx, row.ID)
			if err != nil {
				return err
			}
			row.fill(result)
			f.setTests(j.Tests)
			row.hidden = map[string]bool{}
			for _, t := range row.Tests {
				row.hidden[t.Name] = len(j.Tests) == 0
			}
		}
		text, err := f.text(ctx, row)
		if err != nil {
			return err
		}
		file, err := archive.CreateHeader(&zip.FileHeader{Name: f.fileName(row), Method: zip.Deflate, Modified: time.Now()})
		if err == nil {
			_, err = io.WriteString(file, text)
		}
		if err != nil {
			return err
		}
	}
	return archive.Close()
}
