package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// savePatch writes the changes to a job's first repository to a file, or for -, to standard output. Those to the others go
// to files beside it.
func savePatch(ctx context.Context, name string, r job.Result) (err error) {
	files := r.AllFiles()
	for i, repo := range r.Repos {
		patch, made := files[repo.Patch]
		switch {
		case !made:
			for _, skipped := range r.SkippedFiles {
				if skipped.Path == job.PatchFile(repo.Path) {
					err = errors.Join(err, fmt.Errorf("there is no patch for %s: %s", repo.Path, skipped.Reason))
				}
			}
		case i == 0:
			err = errors.Join(err, saveBlob(ctx, name, patch))
		case patch.Size > 0 && name == "-":
			cli.Notify("enqueue: %s has changed too; `enqueue result %s --out DIR` saves its patch as %s", repo.Path, r.ID, repo.Patch)
		case patch.Size > 0:
			beside := name + "." + strings.ReplaceAll(repo.Path, "/", "-")
			cli.Notify("enqueue: the changes to %s are in %s", repo.Path, beside)
			err = errors.Join(err, saveBlob(ctx, beside, patch))
		}
	}
	return err
}

func saveTranscript(ctx context.Context, name string, r job.Result) error {
	transcript, kept := r.AllFiles()[job.TranscriptFile]
	if !kept && r.Usage != nil {
		return errors.New("its runtime keeps no transcript")
	} else if !kept {
		return nil
	}
	return saveBlob(ctx, name, transcript)
}

func saveBlob(ctx context.Context, name string, blob job.Blob) (err error) {
	content, err := blob.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	if name != "-" {
		file, err := os.Create(name)
		if err != nil {
			return err
		}
		_, err = spool.Copy(file, content)
		return cmp.Or(err, file.Close())
	}
	_, err = spool.Copy(os.Stdout, content)
	return err
}
