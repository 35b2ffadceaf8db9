package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unsafe"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/job"
)

// jobContents is what has been read of a stored job's contents, by hash.
type jobContents struct {
	data  map[string][]byte
	sizes map[string]int64
}

func newJobContents() jobContents { return jobContents{map[string][]byte{}, map[string]int64{}} }

// read adds the rows of a query for hashes, sizes and perhaps data.
func (c jobContents) read(ctx context.Context, db querier, sql string, args ...any) error {
	var (
		hash string
		size int64
		data []byte
	)
	rows, _ := db.Query(ctx, sql, args...)
	_, err := pgx.ForEachRow(rows, []any{&hash, &size, &data}, func() error {
		if c.sizes[hash] = size; data != nil {
			c.data[hash] = data
		}
		return nil
	})
	return err
}

var errNotRead = errors.New("the content has not been read")

// corruptError says that one of a job's stored contents is missing or has been changed.
type corruptError struct {
	role FileRole
	path string
}

func (e corruptError) Error() string {
	return fmt.Sprintf("the stored %s %q does not have its recorded hash", e.role, e.path)
}

// text returns a content, which it checks, so that what runs is what the record names. If the content has not been
// read yet, it is read from blob; without that, the error is errNotRead.
func (c jobContents) text(ctx context.Context, role FileRole, path, hash string, blob func(string) job.Blob) (_ string, err error) {
	data, known := c.data[hash]
	if !known && blob == nil {
		return "", errNotRead
	} else if !known {
		data, err = blob(hash).Bytes(ctx)
	}
	if checked.IsMismatch(err) || errors.Is(err, ErrNoContent) || err == nil && hexSum(data) != hash {
		err = corruptError{role, path}
	}
	return unsafe.String(unsafe.SliceData(data), len(data)), err
}

// restore replaces the hashes of a stored job by contents, but for test data. With asBlobs, the files and the standard
// input that have not been read stay blobs.
func (c jobContents) restore(ctx context.Context, j job.Job, blob func(hash string) job.Blob, asBlobs bool) (_ job.Job, err error) {
	if asBlobs {
		j.Files, j.FileBlobs = maps.Clone(j.Files), map[string]job.Blob{}
		for path, hash := range j.Files {
			if _, known := c.data[hash]; !known {
				j.FileBlobs[path] = blob(hash)
				delete(j.Files, path)
			}
		}
		if _, known := c.data[j.Stdin]; !known && j.Stdin != "" {
			j.Stdin, j.StdinBlob = "", new(blob(j.Stdin))
		}
	}
	j = mapContents(j, func(role FileRole, path, hash string) (text string) {
		if err == nil {
			text, err = c.text(ctx, role, path, hash, blob)
		}
		return text
	})
	return j, err
}

// setJob takes a claimed job's spec and the contents that came with it, which must not be changed afterwards.
func (a *Attempt) setJob(spec []byte, hashes []string, contents [][]byte) {
	a.spec, a.contents = spec, newJobContents()
	for i, hash := range hashes {
		a.contents.data[hash], a.contents.sizes[hash] = contents[i], int64(len(contents[i]))
	}
	if a.Job, a.Unreadable = decodeSpec(spec); a.Unreadable != nil {
		return
	}
	if whole, err := a.contents.restore(context.Background(), a.Job, nil, false); !errors.Is(err, errNotRead) {
		a.Job, a.Unreadable, a.loaded = whole, err, true
	}
}

// LoadContents reads what the claim did not carry. Large files and standard input become blobs of a.Job, to be read with
// OpenInput. Damaged content sets a.Unreadable. After an error it can be called again.
func (s *Store) LoadContents(ctx context.Context, a *Attempt) error {
	if a.Unreadable != nil || a.loaded && a.knowsTestSizes() {
		return nil
	}
	listing, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := a.contents.read(listing, s.contentPool, "SELECT * FROM sandtrail.job_contents($1)", a.ID); err != nil || a.loaded {
		return err
	}
	j, err := a.contents.restore(ctx, a.Job, func(hash string) job.Blob {
		size := a.contents.sizes[hash]
		return job.Blob{SHA256: hash, Size: size, Open: func(ctx context.Context) (io.ReadCloser, error) {
			return checked.NewReader(s.OpenInput(ctx, a, hash), hash, size), nil
		}}
	}, true)
	if errors.As(err, new(corruptError)) {
		a.Unreadable = err
		return nil
	} else if err == nil {
		a.Job, a.loaded = j, true
	}
	return err
}

func (a *Attempt) knowsTestSizes() bool {
	unknown := func(hash string) bool { return hash != "" && a.contents.sizes[hash] == 0 }
	for _, t := range a.Job.Tests {
		if unknown(t.Stdin) || unknown(t.Expected) || slices.ContainsFunc(slices.Collect(maps.Values(t.Files)), unknown) {
			return false
		}
	}
	return true
}

// ContentSizes has the size of each of the job's contents by hash, after LoadContents. It must not be changed.
func (a *Attempt) ContentSizes() map[string]int64 { return a.contents.sizes }

// OpenInput streams one of the contents of an attempt's job, after LoadContents. The caller must check it against the
// hash. After an error, the next Read goes on from the same place. It is safe for concurrent use.
func (s *Store) OpenInput(ctx context.Context, a *Attempt, hash string) io.ReadCloser {
	if data, known := a.contents.data[hash]; known {
		return io.NopCloser(bytes.NewReader(data))
	}
	return &download{
		ctx: ctx, store: s, sql: "SELECT * FROM sandtrail.read_job_content($1, $2, $3)", owner: a.ID.String(),
		blob: job.Blob{SHA256: hash, Size: a.contents.sizes[hash]},
	}
}
