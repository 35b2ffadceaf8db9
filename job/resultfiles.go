package job

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/internal/lib/jsonstream"
)

// AllFiles returns each of the result's files as a blob, wherever the result holds it.
func (r Result) AllFiles() map[string]Blob {
	all := map[string]Blob{}
	maps.Copy(all, r.FileBlobs)
	for path, content := range r.Files {
		all[path] = StringBlob(content)
	}
	for path, content := range r.FilesBase64 {
		all[path] = StringBlob(string(content))
	}
	return all
}

// takeFitting removes from FileBlobs the files for which Files and FilesBase64 have room, smallest first.
func (r *Result) takeFitting() map[string]Blob {
	room, fitting := int64(MaxInput), map[string]Blob{}
	for _, content := range r.Files {
		room -= int64(len(content))
	}
	for _, content := range r.FilesBase64 {
		room -= int64(len(content))
	}
	r.FileBlobs = maps.Clone(r.FileBlobs)
	for _, path := range slices.SortedFunc(maps.Keys(r.FileBlobs), func(a, b string) int {
		return cmp.Or(cmp.Compare(r.FileBlobs[a].Size, r.FileBlobs[b].Size), cmp.Compare(a, b))
	}) {
		if room -= r.FileBlobs[path].Size; room >= 0 {
			fitting[path] = r.FileBlobs[path]
			delete(r.FileBlobs, path)
		}
	}
	if len(r.FileBlobs) == 0 {
		r.FileBlobs = nil
	}
	return fitting
}

// LoadFiles reads files from FileBlobs into Files and FilesBase64, smallest first, up to MaxInput in all.
func (r *Result) LoadFiles(ctx context.Context) error {
	if len(r.FileBlobs) == 0 {
		return nil
	}
	text, binary := SplitFiles(r.Files)
	maps.Copy(binary, r.FilesBase64)
	loaded := *r
	for path, blob := range loaded.takeFitting() {
		content, err := blob.Bytes(ctx)
		if err != nil {
			return fmt.Errorf("read the file %q: %w", path, err)
		}
		if utf8.Valid(content) {
			text[path] = string(content)
		} else {
			binary[path] = content
		}
	}
	r.Files, r.FilesBase64, r.FileBlobs = text, binary, loaded.FileBlobs
	return nil
}

// WriteJSON writes one line: the JSON that the result would have after LoadFiles. It holds no file of FileBlobs in
// memory. Each is opened before anything is written, so most failures leave w untouched.
func (r Result) WriteJSON(ctx context.Context, w io.Writer) error {
	if len(r.FileBlobs) == 0 {
		return json.NewEncoder(w).Encode(r)
	}
	text, binary := map[string]jsonstream.Open{}, map[string]jsonstream.Open{}
	for path, blob := range r.takeFitting() {
		if isText, err := blob.isText(ctx); err != nil {
			return fmt.Errorf("read the file %q: %w", path, err)
		} else if isText {
			text[path] = blob.Open
		} else {
			binary[path] = blob.Open
		}
	}
	for path, content := range r.Files {
		text[path] = StringBlob(content).Open
	}
	for path, content := range r.FilesBase64 {
		binary[path] = StringBlob(string(content)).Open
	}
	r.Files, r.FilesBase64 = nil, nil
	head, err := json.Marshal(r)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	_, _ = out.Write(bytes.TrimSuffix(head, []byte("}"))) // Flush returns the first error.
	if len(text) > 0 {
		fmt.Fprint(out, `,"files":`)
		err = jsonstream.WriteObject(ctx, out, text, jsonstream.Text)
	}
	if len(binary) > 0 && err == nil {
		fmt.Fprint(out, `,"files_base64":`)
		err = jsonstream.WriteObject(ctx, out, binary, jsonstream.Base64)
	}
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}

// isText reports whether the content is UTF-8.
func (b Blob) isText(ctx context.Context) (bool, error) {
	content, err := b.Open(ctx)
	if err != nil {
		return false, err
	}
	defer content.Close()
	if _, err = io.Copy(io.Discard, transform.NewReader(content, encoding.UTF8Validator)); errors.Is(err, encoding.ErrInvalidUTF8) {
		return false, nil
	}
	return true, err
}
