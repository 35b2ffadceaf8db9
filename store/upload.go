package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// Content of up to maxWhole bytes is one row. Larger content is an object: rows of partSize, or in the blob store.
	maxWhole = 64 << 10
	partSize = 1 << 20
	// partsAtOnce is how many parts of one object are written at a time.
	partsAtOnce = 3
	// maxWholeBatch is how much small content is sent in one call.
	maxWholeBatch = 8 << 20
	// transferTimeout bounds one call that moves content, so that a dead connection is noticed.
	transferTimeout = time.Minute
	// missingContent is the SQLSTATE with which sandtrail.put_blobs refuses a hash that the tenant lacks.
	missingContent = "23503"
)

// ErrNoContent says that the tenant has no content with a hash: it was never uploaded, or has expired or been erased.
var ErrNoContent = errors.New("no such content")

var partBuffers = sync.Pool{New: func() any { return new([partSize]byte) }}

func explainNoContent(err error) error {
	if code(err) == missingContent {
		return fmt.Errorf("%w: %w", ErrNoContent, err)
	}
	return err
}

// uploader stores contents for one tenant.
type uploader struct {
	*Store
	// db may be the transaction that will refer to the contents.
	db     querier
	tenant string
	// job is set if the contents are its outputs.
	job job.ID
	// external gains the hashes of the contents that are in the blob store.
	external map[string]bool
}

func setOf(blobs []job.Blob) (set contentSet) {
	for _, blob := range blobs {
		set.addBlob("", "", blob)
	}
	return set
}

// Lacking returns those of the blobs whose content the tenant does not have, each once.
func (s *Store) Lacking(ctx context.Context, tenant string, blobs []job.Blob) ([]job.Blob, error) {
	set := setOf(blobs)
	contents, err := uploader{s, s.pool, tenant, job.ID{}, map[string]bool{}}.lacking(ctx, &set)
	lacking := make([]job.Blob, len(contents))
	for i, c := range contents {
		lacking[i] = c.Blob
	}
	return lacking, err
}

// Upload stores those of the blobs that the tenant lacks. Each is deleted after a day, unless a job refers to it.
func (s *Store) Upload(ctx context.Context, tenant string, blobs []job.Blob) error {
	set := setOf(blobs)
	return uploader{s, s.pool, tenant, job.ID{}, map[string]bool{}}.upload(ctx, &set, false)
}

// UploadOutputs is Upload for the FileBlobs of an attempt's last Report.
func (s *Store) UploadOutputs(ctx context.Context, a *Attempt, files map[string]job.Blob) error {
	set := setOf(slices.Collect(maps.Values(files)))
	return uploader{s, s.pool, a.Tenant, a.ID, map[string]bool{}}.upload(ctx, &set, false)
}

// upload stores what the part's jobs cannot carry with them, and keeps the jobs that need the blob store from workers
// that cannot read it. It does nothing the second time.
func (p *part) upload(ctx context.Context, db querier, tenant string) error {
	if p.uploaded {
		return nil
	}
	if p.uploaded = true; p.contents.err != nil || !p.contents.tiny() {
		if err := (uploader{p.store, db, tenant, job.ID{}, p.external}).upload(ctx, &p.contents, true); err != nil {
			return err
		}
	}
	for i := 0; i < len(p.jobs) && len(p.external) > 0; i++ {
		row := &p.jobs[i]
		if !slices.ContainsFunc(row.Files, func(f File) bool { return p.external[f.SHA256] }) {
			continue
		}
		var needs Requirements
		err := json.Unmarshal([]byte(row.Needs), &needs)
		needs.Version, needs.BlobStore = max(needs.Version, streamedVersion), true
		encoded, encodeErr := json.Marshal(needs)
		if row.Needs = string(encoded); cmp.Or(err, encodeErr) != nil {
			return cmp.Or(err, encodeErr)
		}
	}
	return nil
}

// lacking returns the contents that the tenant does not have, in order of hash, and drops the data of the others.
func (u uploader) lacking(ctx context.Context, set *contentSet) (lacking []*content, err error) {
	if set.err != nil || len(set.byHash) == 0 {
		return nil, set.err
	}
	var (
		hash     string
		size     int64
		external bool
		found    = map[string]bool{}
		hashes   = set.hashes()
	)
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	rows, _ := u.db.Query(ctx, "SELECT * FROM sandtrail.find_contents($1, $2)", u.tenant, hashes)
	if _, err := pgx.ForEachRow(rows, []any{&hash, &size, &external}, func() error {
		c := set.byHash[hash]
		if c.data == nil && c.Size != size {
			return wrongSize(c.Blob, size)
		}
		if c.data, found[hash] = nil, true; external {
			u.external[hash] = true
		}
		return nil
	}); err != nil {
		return nil, err
	}
	for _, hash := range hashes {
		if !found[hash] {
			lacking = append(lacking, set.byHash[hash])
		}
	}
	return lacking, nil
}

// upload stores what the tenant lacks. With keepLast, the last batch of small contents stays in the set instead, for
// the caller to send with its jobs.
func (u uploader) upload(ctx context.Context, set *contentSet, keepLast bool) error {
	lacking, err := u.lacking(ctx, set)
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(lacking, func(c *content) bool { return c.data == nil && c.Open == nil }); at >= 0 {
		return fmt.Errorf("%w: %s has not been uploaded", ErrNoContent, lacking[at].SHA256)
	}
	var (
		batch []*content
		size  int64
	)
	for _, c := range lacking {
		if c.Size > maxWhole {
			err, c.data = u.putObject(ctx, c), nil
		} else if c.data, err = (job.Blob{Size: c.Size, Open: c.open}).Bytes(ctx); err == nil {
			if batch, size = append(batch, c), size+c.Size; size > maxWholeBatch {
				err, batch, size = u.putWhole(ctx, batch), nil, 0
			}
		}
		if checked.IsMismatch(err) {
			return fmt.Errorf("a file changed after it was hashed: %w", err)
		} else if err != nil {
			return fmt.Errorf("upload %s: %w", c.SHA256, err)
		}
	}
	if keepLast || len(batch) == 0 {
		return nil
	}
	return u.putWhole(ctx, batch)
}

// putWhole stores small contents, and drops their data.
func (u uploader) putWhole(ctx context.Context, batch []*content) error {
	hashes, contents := make([]string, len(batch)), make([][]byte, len(batch))
	for i, c := range batch {
		hashes[i], contents[i], c.data = c.SHA256, c.data, nil
	}
	return transfer(ctx, u.db, "SELECT sandtrail.upload_whole($1, $2, $3, $4)", u.tenant, orNull(u.job), hashes, contents)
}

// transfer runs a statement within transferTimeout.
func transfer(ctx context.Context, db querier, sql string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	rows, _ := db.Query(ctx, sql, args...)
	rows.Close()
	return rows.Err()
}

// putObject stores a large content. It becomes the tenant's only once all of it has been written and checked.
func (u uploader) putObject(ctx context.Context, c *content) error {
	source, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer source.Close()
	external := u.HasBlobStore()
	if external {
		u.external[c.SHA256] = true
	}
	object, err := u.writeObject(ctx, source, c.Size)
	if err != nil {
		return err
	}
	if err := transfer(ctx, u.contentPool, "SELECT sandtrail.link_object($1, $2, $3, $4, $5)", u.tenant, orNull(u.job), c.SHA256, c.Size, object); err != nil {
		u.abandonObjects(ctx, object)
		return err
	}
	if !external {
		// Another upload of the same content may have come first, and gone to the blob store.
		set := setOf([]job.Blob{c.Blob})
		_, err = u.lacking(ctx, &set)
	}
	return err
}

// writeObject stores an object that belongs to nothing yet, in the blob store if there is one.
func (s *Store) writeObject(ctx context.Context, source io.Reader, size int64) (object job.ID, err error) {
	begin, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	if err := s.contentPool.QueryRow(begin, "SELECT sandtrail.begin_object($1)", s.HasBlobStore()).Scan(&object); err != nil {
		return object, err
	}
	if s.HasBlobStore() {
		err = s.putExternal(ctx, object, source, size)
	} else {
		err = s.putParts(ctx, object, source, size)
	}
	if err != nil {
		s.abandonObjects(ctx, object)
	}
	return object, err
}

// abandonObjects has objects that belong to nothing deleted soon. If it fails, they are deleted a day later.
func (s *Store) abandonObjects(ctx context.Context, objects ...job.ID) {
	if len(objects) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = transfer(ctx, s.contentPool, "SELECT sandtrail.abandon_object(id) FROM unnest($1::uuid[]) AS id", objects)
	}
}

// putParts reads a part only once it has a connection for it, so that memory does not grow with the uploads that wait.
func (s *Store) putParts(ctx context.Context, object job.ID, source io.Reader, size int64) error {
	writes, ctx := errgroup.WithContext(ctx)
	writes.SetLimit(partsAtOnce - 1) // One more is being read.
	for start := int64(0); start < size; start += partSize {
		conn, err := s.contentPool.Acquire(ctx)
		if err != nil {
			return cmp.Or(writes.Wait(), err)
		}
		buffer, _ := partBuffers.Get().(*[partSize]byte)
		data := buffer[:min(partSize, size-start)]
		_, err = io.ReadFull(source, data)
		writes.Go(func() error {
			defer conn.Release()
			defer partBuffers.Put(buffer)
			if err != nil {
				return err
			}
			return transfer(ctx, conn, "SELECT sandtrail.put_part($1, $2, $3)", object, start, data)
		})
		if err != nil {
			break
		}
	}
	return writes.Wait()
}
