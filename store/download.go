package store

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/sync/semaphore"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/internal/lib/objectstore"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// pieceMemory bounds the pieces that all of a process's downloads hold in memory. Further pieces wait on disk.
var pieceMemory = semaphore.NewWeighted(12 << 20)

// download reads one content, a piece at a time. It holds no connection to Postgres between pieces, so a slow reader
// holds up nobody. After an error, the next Read goes on from the same place. Damaged content ends early.
type download struct {
	ctx   context.Context //nolint:containedctx // Read takes none.
	store *Store
	// sql takes owner, the hash and an offset, as sandtrail.read_content does.
	sql, owner string
	blob       job.Blob
	offset     int64
	// piece is nil between pieces, and end is the offset at which it ends. free releases it.
	piece io.Reader
	end   int64
	free  func()
	// absent is an object that the blob store did not have.
	absent job.ID
}

// Blob returns a tenant's content, which is checked against its hash while it is read. Reading fails with ErrNoContent
// if the tenant has none such.
func (s *Store) Blob(tenant, hash string, size int64) job.Blob {
	blob := job.Blob{SHA256: hash, Size: size}
	blob.Open = func(ctx context.Context) (io.ReadCloser, error) {
		d := &download{ctx: ctx, store: s, sql: "SELECT * FROM sandtrail.read_content($1, $2, $3)", owner: tenant, blob: blob}
		if err := d.next(); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		return checked.NewReader(d, hash, size), nil
	}
	return blob
}

func (d *download) Read(p []byte) (int, error) {
	for len(p) > 0 {
		if d.piece == nil && d.offset >= d.blob.Size {
			return 0, io.EOF
		} else if d.piece == nil {
			if err := d.next(); err != nil {
				return 0, err
			}
		}
		n, err := d.piece.Read(p)
		if d.offset += int64(n); err != nil {
			_ = d.Close()
		}
		switch {
		case n > 0:
			return n, nil
		case err == io.EOF && d.offset < d.end: //nolint:errorlint // A broken connection may wrap io.EOF.
			return 0, io.EOF
		case err != nil && err != io.EOF: //nolint:errorlint // As above.
			return 0, fmt.Errorf("read the content %s: %w", d.blob.SHA256, err)
		}
	}
	return 0, nil
}

// next opens the piece at the offset. It returns io.EOF if the content has no such piece.
func (d *download) next() error {
	var (
		object job.ID
		data   pgtype.DriverBytes
		found  bool
	)
	ctx, cancel := context.WithTimeout(d.ctx, transferTimeout)
	defer cancel()
	rows, _ := d.store.contentPool.Query(ctx, d.sql, d.owner, d.blob.SHA256, d.offset)
	_, err := pgx.ForEachRow(rows, []any{nullable{&object}, &data}, func() error {
		if found = data != nil; len(data) == 0 {
			return nil
		}
		return d.hold(data)
	})
	switch {
	case err != nil:
		_ = d.Close()
		return fmt.Errorf("read the content %s: %w", d.blob.SHA256, err)
	case !found:
		return fmt.Errorf("%w: %s", ErrNoContent, d.blob.SHA256)
	case d.piece != nil:
		return nil
	case object.IsZero() || object == d.absent:
		return io.EOF
	}
	body, err := d.store.getExternal(d.ctx, object, d.offset)
	if errors.Is(err, objectstore.ErrNotFound) {
		// Asking Postgres again tells content that was erased a moment ago from content that is damaged.
		d.absent = object
		return d.next()
	} else if err == nil {
		d.piece, d.end, d.free = body, d.blob.Size, func() { _ = body.Close() }
	}
	return err
}

// hold copies a piece from Postgres, so that its connection can be released.
func (d *download) hold(data []byte) error {
	inMemory := int64(len(data))
	if !pieceMemory.TryAcquire(inMemory) {
		inMemory = 0
	}
	piece := spool.New("", int(inMemory))
	d.end, d.free = d.offset+int64(len(data)), func() {
		piece.Close()
		pieceMemory.Release(inMemory)
	}
	_, err := piece.Write(data)
	if err == nil && piece.OnDisk() {
		err = piece.Trim()
	}
	if err == nil {
		d.piece, err = piece.Open(d.ctx)
	}
	return err
}

func (d *download) Close() error {
	if d.free != nil {
		d.free()
	}
	d.piece, d.free = nil, nil
	return nil
}
