package guest

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// put stores a file whose content follows on the stream. fault is the failure to store it, and err that of the stream.
func (s *scratch) put(file wire.File, next func() (wire.Frame, error)) (fault, err error) {
	content := &frameReader{next: next, left: file.Size}
	if file.Archive {
		fault = s.files.Unpack(s.files.At(file.Path), content)
	} else {
		var out *os.File
		if out, fault = s.create(file); out != nil {
			_, err := content.WriteTo(out)
			fault = cmp.Or(fault, err, out.Close())
		}
	}
	_, _ = content.WriteTo(io.Discard)
	return fault, content.err
}

// frameReader reads the Data frames of one file.
type frameReader struct {
	next func() (wire.Frame, error)
	left int64
	data []byte
	// err is the stream's failure.
	err error
}

// fill reports whether there is data.
func (r *frameReader) fill() bool {
	for len(r.data) == 0 && r.left > 0 && r.err == nil {
		var frame wire.Frame
		if frame, r.err = r.next(); r.err == nil && frame.Kind != wire.KindData {
			r.err = fmt.Errorf("a frame of kind %d came inside a file", frame.Kind)
		} else if r.err == nil {
			r.data, r.left = frame.Payload, r.left-int64(len(frame.Payload))
		}
	}
	return len(r.data) > 0
}

func (r *frameReader) Read(p []byte) (int, error) {
	if !r.fill() {
		return 0, io.EOF
	}
	n := copy(p, r.data)
	r.data = r.data[n:]
	return n, nil
}

func (r *frameReader) WriteTo(to io.Writer) (written int64, err error) {
	for err == nil && r.fill() {
		var n int
		n, err = to.Write(r.data)
		r.data, written = nil, written+int64(n)
	}
	return written, err
}

// create replaces whatever is at the path, so that it never writes through a link that a job left. It returns no
// file for a link.
func (s *scratch) create(file wire.File) (*os.File, error) {
	at := s.files.At(file.Path)
	if err := s.files.MakeParent(at); err != nil {
		return nil, err
	}
	if _ = at.Remove(at.Path); file.Link != "" {
		return nil, cmp.Or(at.Symlink(file.Link, at.Path), at.Lchown(at.Path, s.owner.id, s.owner.id))
	}
	mode := fs.FileMode(file.Mode).Perm()
	out, err := at.OpenFile(at.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, err
	} else if mode&0o022 != 0 { // The umask may have taken these.
		err = out.Chmod(mode)
	}
	return out, cmp.Or(err, out.Chown(s.owner.id, s.owner.id))
}
