package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/lib/objectstore"
	"github.com/sandtrail/sandtrail/job"
)

// ErrNoBlobStore says that this process cannot reach the fleet's blob store as it is set up.
var ErrNoBlobStore = errors.New("the setting blobs.url must name the fleet's blob store")

// bucket is the blob store. Each fleet's objects are in a folder named by its id.
type bucket struct {
	*objectstore.Bucket
	// folder is set once the bucket is known to be the fleet's.
	folder atomic.Pointer[string]
}

// UseBlobStore makes large content go to a bucket of an S3-compatible store, whose URL is like
// https://KEY:SECRET@HOST/BUCKET. An empty URL changes nothing. It must be called before the Store is used.
func (s *Store) UseBlobStore(url string) error {
	if url == "" {
		return nil
	}
	opened, err := objectstore.Open(url)
	if err != nil {
		return fmt.Errorf("setting blobs.url: %w", err)
	}
	s.bucket = &bucket{Bucket: opened}
	return nil
}

// HasBlobStore reports whether UseBlobStore was given a URL.
func (s *Store) HasBlobStore() bool { return s.bucket != nil }

// CheckBlobStore checks that the bucket, if there is one, is the fleet's. If the fleet has none yet, this one becomes it.
func (s *Store) CheckBlobStore(ctx context.Context) error {
	if s.bucket == nil {
		return nil
	}
	_, err := s.objectKey(ctx, job.ID{})
	return err
}

// objectKey returns an object's name in the bucket. It refuses a bucket that is not the fleet's, where an object would
// be lost to other processes, and where one that is to be erased would seem to be gone.
func (s *Store) objectKey(ctx context.Context, object job.ID) (string, error) {
	b := s.bucket
	if b == nil {
		return "", fmt.Errorf("the content is not in Postgres, so %w", ErrNoBlobStore)
	} else if folder := b.folder.Load(); folder != nil {
		return *folder + object.String(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	folder, marker, err := s.findMarker(ctx)
	if err == nil {
		var content io.ReadCloser
		if content, err = b.Get(ctx, folder+marker, 0); err == nil {
			_ = content.Close()
		}
	}
	if errors.Is(err, objectstore.ErrNotFound) {
		return "", fmt.Errorf("%w, and %s lacks the object %s", ErrNoBlobStore, b, folder+marker)
	} else if err != nil {
		return "", fmt.Errorf("check the blob store: %w", err)
	}
	b.folder.Store(&folder)
	return folder + object.String(), nil
}

// findMarker returns the name of the object that marks the fleet's bucket. If there is none yet, it makes one in this
// bucket. Of two processes that do so at once, only one has its marker recorded.
func (s *Store) findMarker(ctx context.Context) (folder, marker string, err error) {
	err = s.contentPool.QueryRow(ctx, "SELECT id || '/', coalesce((SELECT marker FROM sandtrail.blob_store), '') FROM sandtrail.fleet").Scan(&folder, &marker)
	if err != nil || marker != "" {
		return folder, marker, err
	}
	const text = "This folder holds the content of a Sandtrail fleet. Copy this object along with the others.\n"
	marker = "marker-" + job.NewID().String()
	if err = s.bucket.Put(ctx, folder+marker, strings.NewReader(text), int64(len(text))); err == nil {
		err = s.contentPool.QueryRow(ctx, "SELECT sandtrail.adopt_blob_store($1)", marker).Scan(&marker)
	}
	return folder, marker, err
}

func (s *Store) putExternal(ctx context.Context, object job.ID, content io.Reader, size int64) error {
	key, err := s.objectKey(ctx, object)
	if err != nil {
		return err
	}
	return s.bucket.Put(ctx, key, content, size)
}

func (s *Store) getExternal(ctx context.Context, object job.ID, offset int64) (io.ReadCloser, error) {
	key, err := s.objectKey(ctx, object)
	if err != nil {
		return nil, err
	}
	return s.bucket.Get(ctx, key, offset)
}

// DeleteObjects deletes the objects that erasures, purges and failed uploads have left. If it fails, they stay listed
// for the next call, by any process.
func (s *Store) DeleteObjects(ctx context.Context) error {
	for {
		rows, _ := s.contentPool.Query(ctx, "SELECT * FROM sandtrail.due_objects()")
		due, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
			ID       job.ID
			External bool
		}])
		if err != nil || len(due) == 0 {
			return err
		}
		for _, object := range due {
			if object.External {
				var key string
				if key, err = s.objectKey(ctx, object.ID); err == nil {
					err = s.bucket.Delete(ctx, key)
				}
			}
			if err == nil {
				err = transfer(ctx, s.contentPool, "SELECT sandtrail.delete_object($1)", object.ID)
			}
			if err != nil {
				return err
			}
		}
	}
}

// ExpireUploads deletes the content that was uploaded a day ago, and to which no job refers. DeleteObjects must follow.
func (s *Store) ExpireUploads(ctx context.Context) (err error) {
	for more := true; more && err == nil; {
		err = pgx.BeginTxFunc(ctx, s.contentPool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
			return tx.QueryRow(ctx, "SELECT sandtrail.expire_uploads()").Scan(&more)
		})
	}
	return err
}
