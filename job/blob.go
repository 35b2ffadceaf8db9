package job

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// MaxFileData bounds a job's files and standard input together, and also the files that it brings back.
const MaxFileData = GiB

const emptySHA256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

// Blob names content by its hash, so that the content need not be in memory or be sent twice.
type Blob struct {
	// SHA256 is in lower-case hex.
	SHA256 string `json:"sha256"`
	Size   int64  `json:"size"`
	// Open reads the content from its start. Submitting a job calls it only if the tenant lacks the content, and
	// may call it more than once. Without it, the tenant must have the content already.
	Open func(context.Context) (io.ReadCloser, error) `json:"-"`
}

// NewBlob reads content once to hash it. open must give the same bytes each time.
func NewBlob(ctx context.Context, open func(context.Context) (io.ReadCloser, error)) (Blob, error) {
	content, err := open(ctx)
	if err != nil {
		return Blob{}, err
	}
	defer content.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, io.LimitReader(content, int64(MaxFileData)+1))
	if err == nil && Size(size) > MaxFileData {
		err = fmt.Errorf("it is larger than the %v that a job may hold", MaxFileData)
	}
	return Blob{SHA256: hex.EncodeToString(sum.Sum(nil)), Size: size, Open: open}, err
}

// FileBlob hashes a file, which must not change until the job has been submitted.
func FileBlob(path string) (Blob, error) {
	blob, err := NewBlob(context.Background(), func(context.Context) (io.ReadCloser, error) { return os.Open(path) })
	if _, named := errors.AsType[*os.PathError](err); err != nil && !named {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return blob, err
}

// StringBlob hashes content that is in memory.
func StringBlob(content string) Blob {
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil }
	sum := sha256.New()
	// Copying through a small buffer avoids a second copy of the whole string.
	_, _ = io.CopyBuffer(sum, struct{ io.Reader }{strings.NewReader(content)}, make([]byte, min(len(content)+1, 32<<10)))
	return Blob{SHA256: hex.EncodeToString(sum.Sum(nil)), Size: int64(len(content)), Open: open}
}

// Bytes reads the whole content into memory.
func (b Blob) Bytes(ctx context.Context) ([]byte, error) {
	content, err := b.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data := make([]byte, b.Size)
	_, err = io.ReadFull(content, data)
	return data, err
}

// UnmarshalJSON implements json.Unmarshaler. It refuses unknown fields.
func (b *Blob) UnmarshalJSON(data []byte) error {
	type fields Blob
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if decoder.Decode((*fields)(b)) != nil {
		return errors.New(`a blob must be like {"sha256": "64 hex digits", "size": 123}`)
	}
	return nil
}

// Validate returns a *FieldError if the hash or the size is impossible.
func (b Blob) Validate() error { return b.validate("") }

func (b *Blob) validate(field string) error {
	switch {
	case b == nil:
		return nil
	case len(b.SHA256) != 2*sha256.Size || strings.Trim(b.SHA256, "0123456789abcdef") != "":
		return invalid(memberPath(field, "sha256"), "must be 64 lower-case hex digits")
	case b.Size < 0 || Size(b.Size) > MaxFileData:
		return invalid(memberPath(field, "size"), "must be from 0 to %d, which is %v", int64(MaxFileData), MaxFileData)
	case (b.Size == 0) != (b.SHA256 == emptySHA256):
		return invalid(memberPath(field, "size"), "is not that of the content with this hash")
	}
	return nil
}

func memberPath(field, member string) string { return strings.TrimPrefix(field+"."+member, ".") }

// validateContent checks a field that may be given as text or as a blob, and returns its size.
func validateContent(field, text string, blob *Blob) (Size, error) {
	switch {
	case blob == nil:
		return Size(len(text)), nil
	case text != "":
		return 0, invalid(field+"_blob", "give %s or %[1]s_blob, not both", field)
	}
	return Size(blob.Size), blob.validate(field + "_blob")
}

// FileData is the size of the job's files and standard input together.
func (j Job) FileData() Size {
	size := Size(len(j.Stdin))
	if j.StdinBlob != nil {
		size += Size(j.StdinBlob.Size)
	}
	for _, content := range j.Files {
		size += Size(len(content))
	}
	for _, blob := range j.FileBlobs {
		size += Size(blob.Size)
	}
	return size
}

func (j Job) validateBlobs() error {
	if _, err := validateContent("stdin", j.Stdin, j.StdinBlob); err != nil {
		return err
	}
	for name, blob := range j.FileBlobs {
		if _, both := j.Files[name]; both {
			return invalid(fieldPath("file_blobs", name), "is in files too")
		} else if blob.Validate() != nil {
			return blob.validate(fieldPath("file_blobs", name))
		}
	}
	if size := j.FileData(); size > MaxFileData {
		return invalid("", "standard input and files together are %d bytes; the limit is %v", size, MaxFileData)
	}
	return nil
}
