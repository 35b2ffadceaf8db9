// Package spool holds content of any size in little memory.
//
// What does not fit in memory goes to a file that has no name, and is encrypted with a key that only this
// process knows. So no other process can open it, and nothing readable is left however this one ends.
package spool

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// pieceSize is how much is gathered for each write to the file.
const pieceSize = 64 << 10

// Spool is written first, and then read any number of times, also concurrently. It must be closed.
type Spool struct {
	dir         string
	memoryLimit int
	size        int64
	// tail is all that is not in the file.
	tail []byte
	file *os.File
	key  cipher.Block
	err  error
	// named says that Close has yet to remove the file.
	named bool
}

// New returns an empty Spool, which makes its file in dir once it holds more than memoryLimit bytes. An empty
// dir means the system's temporary directory.
func New(dir string, memoryLimit int) *Spool { return &Spool{dir: dir, memoryLimit: memoryLimit} }

// Write appends data. After a failure, Open returns that error too.
func (s *Spool) Write(data []byte) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	// What goes to the file is taken a piece at a time, so that a large write is never copied whole.
	step := pieceSize
	if len(s.tail)+len(data) <= s.memoryLimit {
		step = max(step, len(data))
	}
	for piece := range slices.Chunk(data, step) {
		s.tail, s.size = append(s.tail, piece...), s.size+int64(len(piece))
		if len(s.tail) > s.memoryLimit || s.file != nil && len(s.tail) >= pieceSize {
			if s.spill(); s.err != nil {
				break
			}
		}
	}
	return len(data), s.err
}

// Trim frees the memory that only further writes would need.
func (s *Spool) Trim() error {
	if s.file != nil && s.err == nil {
		s.spill()
	}
	s.tail = slices.Clip(bytes.Clone(s.tail))
	return s.err
}

func (s *Spool) spill() {
	var err error
	if s.file == nil {
		err = s.create()
	}
	if err == nil {
		s.keyStream(s.size-int64(len(s.tail))).XORKeyStream(s.tail, s.tail)
		_, err = s.file.Write(s.tail)
	}
	if s.tail = s.tail[:0]; err != nil {
		s.err = fmt.Errorf("keep content in a temporary file: %w", err)
	}
}

func (s *Spool) create() (err error) {
	if s.dir != "" {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return err
		}
	}
	if s.file, err = os.CreateTemp(s.dir, "sandtrail-spool-"); err != nil {
		return err
	}
	var key [16]byte
	_, _ = rand.Read(key[:]) // It never fails.
	s.key, err = aes.NewCipher(key[:])
	// Windows cannot remove a file that is open.
	s.named = os.Remove(s.file.Name()) != nil
	return err
}

// keyStream returns the cipher for the file from an offset on.
func (s *Spool) keyStream(offset int64) cipher.Stream {
	var counter, skipped [aes.BlockSize]byte
	binary.BigEndian.PutUint64(counter[8:], uint64(offset/aes.BlockSize))
	stream := cipher.NewCTR(s.key, counter[:])
	stream.XORKeyStream(skipped[:], skipped[:offset%aes.BlockSize])
	return stream
}

// Size is how many bytes have been written.
func (s *Spool) Size() int64 { return s.size }

// OnDisk reports whether the Spool has a file.
func (s *Spool) OnDisk() bool { return s.file != nil }

// Open returns a reader of all that has been written.
func (s *Spool) Open(ctx context.Context) (io.ReadCloser, error) { return s.Since(0).Open(ctx) }

// ReadAt implements io.ReaderAt.
func (s *Spool) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, os.ErrInvalid
	}
	content, err := s.Since(min(offset, s.size)).Open(context.Background())
	if err != nil {
		return 0, err
	}
	n, err := io.ReadFull(content, p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// Since returns what has been written from an offset up to now.
func (s *Spool) Since(offset int64) Section { return Section{s, offset, s.size} }

// Section returns a part of what has been written.
func (s *Spool) Section(offset, size int64) Section { return Section{s, offset, offset + size} }

// Close frees the content. No reader may be used afterwards.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close()
	}
	if s.named {
		_, s.named = os.Remove(s.file.Name()), false
	}
	s.tail, s.err = nil, os.ErrClosed
}

// Section is a part of a Spool.
type Section struct {
	spool      *Spool
	start, end int64
}

// Size is the section's length.
func (p Section) Size() int64 { return p.end - p.start }

// Open returns a reader of the section.
func (p Section) Open(context.Context) (io.ReadCloser, error) {
	s := p.spool
	if s.err != nil {
		return nil, s.err
	}
	filed := s.size - int64(len(s.tail))
	var content io.Reader = bytes.NewReader(s.tail[max(p.start-filed, 0):max(p.end-filed, 0)])
	if p.start < filed {
		stored := io.NewSectionReader(s.file, p.start, min(p.end, filed)-p.start)
		content = io.MultiReader(cipher.StreamReader{S: s.keyStream(p.start), R: stored}, content)
	}
	return io.NopCloser(content), nil
}

// Add appends content, and returns its section and its hex SHA-256 hash.
func (s *Spool) Add(content io.Reader) (Section, string, error) {
	start, sum := s.size, sha256.New()
	_, err := Copy(io.MultiWriter(s, sum), content)
	return s.Since(start), hex.EncodeToString(sum.Sum(nil)), err
}
