package blobcache

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
)

// unknownSize stands for the size of a Blob of which only the hash is known.
const unknownSize = -1

// CorruptError says that a store gave other content than a hash names.
type CorruptError struct{ SHA256 string }

func (e CorruptError) Error() string { return e.SHA256 + " does not have its recorded hash" }

// Blob is content in a store, named by its hex SHA-256 hash.
type Blob struct {
	SHA256 string
	Bytes  int64
	Fetch  func(ctx context.Context) (io.ReadCloser, error)
}

// Size is the size that the blob should have.
func (b Blob) Size() int64 { return b.Bytes }

// Open reads straight from the store. If the content is not the blob's, the reader returns a CorruptError in
// place of the last bytes, so that nobody who knows the size can take it for whole.
func (b Blob) Open(ctx context.Context) (io.ReadCloser, error) {
	source, err := b.Fetch(ctx)
	if err != nil {
		return nil, fmt.Errorf("fetch %s: %w", b.SHA256, err)
	}
	return &verifier{ReadCloser: source, blob: b, hash: sha256.New()}, nil
}

type verifier struct {
	io.ReadCloser
	blob Blob
	hash hash.Hash
	read int64
	// end is the result of every Read after the last.
	end error
}

func (v *verifier) Read(p []byte) (int, error) {
	if v.end != nil {
		return 0, v.end
	}
	n, err := v.ReadCloser.Read(p)
	v.hash.Write(p[:n])
	v.read += int64(n)
	sized, longer := v.blob.Bytes != unknownSize, false
	if sized && v.read == v.blob.Bytes && err == nil {
		var extra int
		extra, err = io.ReadFull(v.ReadCloser, make([]byte, 1))
		longer = extra > 0
	}
	switch {
	case longer || sized && v.read > v.blob.Bytes:
		v.end = CorruptError{v.blob.SHA256}
	case err == nil:
		return n, nil
	case !errors.Is(err, io.EOF):
		v.end = fmt.Errorf("fetch %s: %w", v.blob.SHA256, err)
	case sized && v.read < v.blob.Bytes, hex.EncodeToString(v.hash.Sum(nil)) != v.blob.SHA256:
		v.end = CorruptError{v.blob.SHA256}
	default:
		v.end = io.EOF
		return n, v.end
	}
	return 0, v.end
}
