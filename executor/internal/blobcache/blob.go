package blobcache

import (
	"context"
	"fmt"
	"io"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
)

// Blob is content in a store, named by its hex SHA-256 hash.
type Blob struct {
	SHA256 string
	Bytes  int64
	Fetch  func(ctx context.Context) (io.ReadCloser, error)
}

// Size is the size that the blob should have.
func (b Blob) Size() int64 { return b.Bytes }

// Open reads straight from the store. The reader fails with a checked.MismatchError if the content is not the blob's.
func (b Blob) Open(ctx context.Context) (io.ReadCloser, error) {
	source, err := b.Fetch(ctx)
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", b.SHA256, err)
	}
	return checked.NewReader(source, b.SHA256, b.Bytes), nil
}
