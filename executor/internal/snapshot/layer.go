package snapshot

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

// The OCI image format marks what a layer removes by these names.
const (
	whiteoutPrefix = ".wh."
	opaqueName     = ".wh..wh..opq"
)

// WriteLayer writes the changes to a box's root as a layer of an OCI image. The box's user must be root, and nothing may
// be running in it. All that the guest sends is checked, since the engine unpacks the layer.
func WriteLayer(ctx context.Context, box Box, to io.Writer, disk job.Size) error {
	entries, leftOut, err := scan(ctx, box)
	if err != nil {
		return err
	} else if len(leftOut) > 0 {
		return &GuestError{"a file cannot be read: " + leftOut[0]}
	}
	entries = slices.DeleteFunc(entries, func(e wire.Entry) bool { return !path.IsAbs(e.Path) || e.Path == "/" })
	headers, err := layerHeaders(entries, int64(disk))
	if err != nil {
		return &GuestError{err.Error()}
	}
	var paths []string
	for _, header := range headers {
		if header.Size > 0 {
			paths = append(paths, "/"+header.Name)
		}
	}
	in, done := requestFiles(ctx, box, paths)
	defer done()
	out := tar.NewWriter(to)
	for _, header := range headers {
		if err = out.WriteHeader(header); err == nil && header.Size > 0 {
			err = copyContent(out, in, header.Size)
		}
		if err != nil {
			return fmt.Errorf("read /%.200s: %w", header.Name, err)
		}
	}
	return out.Close()
}

// layerHeaders refuses an entry that is not directly in a folder before it, so none leads through a link.
func layerHeaders(entries []wire.Entry, room int64) (headers []*tar.Header, err error) {
	kinds, linked := map[string]uint32{".": wire.TypeFolder}, map[int64]string{}
	for _, e := range entries {
		name, kind := e.Path[1:], e.Mode&wire.TypeMask
		if _, repeated := kinds[name]; repeated || path.Clean(e.Path) != e.Path || kinds[path.Dir(name)] != wire.TypeFolder || e.Size < 0 {
			return nil, fmt.Errorf("%.200q is out of place", e.Path)
		} else if kinds[name] = kind; strings.HasPrefix(path.Base(name), whiteoutPrefix) {
			return nil, fmt.Errorf("%.200q has a name that images reserve", e.Path)
		}
		owner := cmp.Or(e.Owner, new(wire.Owner))
		h := &tar.Header{Name: name, Mode: int64(e.Mode & 0o7777), Uid: int(owner.User), Gid: int(owner.Group), ModTime: time.Unix(0, e.Modified)}
		switch headers = append(headers, h); {
		case kind == wire.TypeFolder:
			if h.Typeflag = tar.TypeDir; slices.Contains(e.Attributes, wire.Opaque) {
				headers = append(headers, &tar.Header{Name: path.Join(name, opaqueName), Typeflag: tar.TypeReg})
			}
		case kind == wire.TypeLink:
			h.Typeflag, h.Linkname = tar.TypeSymlink, e.Link
		case kind == wire.TypePipe:
			h.Typeflag = tar.TypeFifo
		case kind == wire.TypeRemoved:
			*h = tar.Header{Name: path.Join(path.Dir(name), whiteoutPrefix+path.Base(name)), Typeflag: tar.TypeReg}
		case e.Shared && linked[e.Inode] != "":
			h.Typeflag, h.Linkname = tar.TypeLink, linked[e.Inode]
		case e.Size > room: // A sparse file is larger than its share of the disk.
			return nil, errors.New("its files are larger than its disk")
		default:
			h.Typeflag, h.Size, linked[e.Inode], room = tar.TypeReg, e.Size, name, room-e.Size
		}
	}
	return headers, nil
}

// copyContent copies one answer of ServiceFetch, and fills its holes.
func copyContent(to io.Writer, in *tunnel.Reader, size int64) error {
	if first, err := in.Next(); err != nil || first.Kind != wire.KindEntry {
		return cmp.Or(err, errors.New("it is gone"))
	}
	var written int64
	skipTo := func(offset int64) error {
		n, err := io.CopyN(to, zeros{}, max(min(offset, size)-written, 0))
		written += n
		return err
	}
	err := receive(in, func(frame wire.Frame) error {
		if frame.Kind == wire.KindSeek {
			seek, err := wire.Decode[wire.Seek](frame)
			return cmp.Or(err, skipTo(seek.Offset))
		}
		n, err := to.Write(frame.Payload)
		written += int64(n)
		return err
	})
	return cmp.Or(err, skipTo(size))
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
