package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"unsafe"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/job"
)

// contentSet gathers the contents that some jobs' files refer to, on their way to the database.
type contentSet struct {
	byHash map[string]*content
	// inMemory is about how much memory the set keeps alive.
	inMemory int64
	// err is set if one hash was given with two sizes.
	err error
}

type content struct {
	job.Blob
	// data is nil unless the content is in memory and the tenant may lack it.
	data []byte
}

// open checks a blob while it is read, since its source may have changed since it was hashed.
func (c *content) open(ctx context.Context) (io.ReadCloser, error) {
	if c.data != nil {
		return io.NopCloser(bytes.NewReader(c.data)), nil
	}
	source, err := c.Open(ctx)
	if err != nil {
		return nil, err
	}
	return checked.NewReader(source, c.SHA256, c.Size), nil
}

func (s *contentSet) addText(role FileRole, path, text string) File {
	data := unsafe.Slice(unsafe.StringData(text), len(text)) // Only read, and too large to copy.
	if data == nil {
		data = []byte{}
	}
	file := s.addBlob(role, path, job.Blob{SHA256: hexSum(data), Size: int64(len(data))})
	s.byHash[file.SHA256].data, s.inMemory = data, s.inMemory+file.Size
	return file
}

func (s *contentSet) addBlob(role FileRole, path string, blob job.Blob) File {
	const overhead = 256
	if s.byHash == nil {
		s.byHash = map[string]*content{}
	}
	switch known := s.byHash[blob.SHA256]; {
	case known == nil:
		s.byHash[blob.SHA256] = &content{Blob: blob}
	case known.Size != blob.Size:
		s.err = wrongSize(blob, known.Size)
	case known.Open == nil:
		known.Open = blob.Open
	}
	if s.inMemory += overhead; blob.Size == 0 {
		s.byHash[blob.SHA256].data = []byte{}
	} else if blob.Open != nil {
		s.inMemory += blob.Size // It may be read from memory.
	}
	return File{Role: role, Path: path, SHA256: blob.SHA256, Size: blob.Size}
}

func wrongSize(blob job.Blob, size int64) error {
	return &job.FieldError{Reason: fmt.Sprintf("the content %s has %d bytes, not %d", blob.SHA256, size, blob.Size)}
}

// hashes are sorted, so that two writers of the same contents lock them in the same order.
func (s *contentSet) hashes() []string { return slices.Sorted(maps.Keys(s.byHash)) }

// columns are the arguments of sandtrail.put_blobs. A nil content is one that the tenant must have.
func (s *contentSet) columns() (hashes []string, contents [][]byte) {
	hashes = s.hashes()
	for _, hash := range hashes {
		contents = append(contents, s.byHash[hash].data)
	}
	return hashes, contents
}

// tiny reports whether sending all of the set costs less than asking what the tenant lacks.
func (s *contentSet) tiny() bool {
	var size int64
	for _, c := range s.byHash {
		if size += c.Size; c.data == nil || size > maxWhole {
			return false
		}
	}
	return true
}
