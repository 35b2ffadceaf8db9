package e2b

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

const (
	metadataHeader = "X-Metadata-"
	// maxMetadata is what fits beside a file on a workspace's disk.
	maxMetadata = 2 << 10
)

var fileParameters = []string{"path", "username", "signature", "signature_expiration"}

// download sends untrusted content as an attachment, so that no browser displays or runs it.
func download(ctx context.Context, c *call) error {
	query, err := c.query(fileParameters...)
	if err != nil {
		return err
	}
	at, err := locate(query.Get("path"))
	if err != nil {
		return err
	}
	return c.Transfer(func() error {
		reply, content, err := c.begin(ctx, wscall.Request{Op: wscall.Read, Path: at.called}, nil)
		if err != nil {
			return err
		}
		defer content.Close()
		c.Header().Set("Content-Type", "application/octet-stream")
		c.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(at.shown)}))
		if !reply.Masked {
			c.Header().Set("Content-Length", strconv.FormatInt(reply.Size, 10))
		}
		c.WriteHeader(http.StatusOK)
		_, err = spool.Copy(c, content)
		return err
	})
}

type writtenFile struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// upload takes one file as the body, or several as a form. If it fails, the files before the failure stay.
func upload(ctx context.Context, c *call) error {
	query, err := c.query(fileParameters...)
	if err != nil {
		return err
	}
	metadata, err := metadataOf(c.request.Header)
	if err != nil {
		return err
	}
	written := []writtenFile{}
	if err := c.Transfer(func() error {
		return eachUpload(c.request, query.Get("path"), func(name string, content io.Reader) error {
			at, err := locate(name)
			if err != nil {
				return err
			}
			_, rest, err := c.begin(ctx, wscall.Request{Op: wscall.Write, Path: at.called, Metadata: metadata}, clientBody{content})
			if err != nil {
				return err
			}
			written = append(written, writtenFile{path.Base(at.shown), "file", at.shown, metadata})
			_ = rest.Close()
			return nil
		})
	}); err != nil {
		return err
	}
	return respond(c, http.StatusOK, written)
}

func metadataOf(header http.Header) (map[string]string, error) {
	metadata, size := map[string]string{}, 0
	for field := range header {
		if name, isMetadata := strings.CutPrefix(field, metadataHeader); isMetadata {
			metadata[strings.ToLower(name)] = header.Get(field)
			size += len(field) + len(header.Get(field))
		}
	}
	if size > maxMetadata {
		return nil, invalid("a file's metadata has %d bytes; the limit is %d", size, maxMetadata)
	}
	return metadata, nil
}

// eachUpload passes on the files of a request's body. named, if set, is the path of the only one.
func eachUpload(r *http.Request, named string, each func(name string, content io.Reader) error) (err error) {
	var body io.Reader = r.Body
	if encoding := r.Header.Get("Content-Encoding"); encoding == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return unreadable(err)
		}
	} else if encoding != "" && encoding != "identity" {
		return unsupported("the Content-Encoding "+strconv.Quote(encoding), "use gzip or none")
	}
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if mediaType != "multipart/form-data" {
		return each(named, body)
	}
	form := multipart.NewReader(body, parameters["boundary"])
	for count := 0; ; count++ {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // A form that is cut short gives a wrapped one.
			return nil
		} else if err != nil {
			return unreadable(err)
		}
		// Part.FileName would drop the folders.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if part.FormName() != "file" {
			return invalid("the form has the field %.40q; each must be named file", part.FormName())
		} else if named != "" && count > 0 {
			return invalid("the form has several files, and the parameter path names one")
		} else if err := each(cmp.Or(named, disposition["filename"]), part); err != nil {
			return err
		}
	}
}

func unreadable(err error) error { return invalid("the body cannot be read: %v", err) }

// clientBody makes a failure to read an upload the client's own.
type clientBody struct{ io.Reader }

func (b clientBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreadable(err)
	}
	return n, err
}
