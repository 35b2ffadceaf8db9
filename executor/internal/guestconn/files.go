package guestconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// maxSkipped bounds the list of files that Get left out.
	maxSkipped = 100
	// getTimeout bounds all the waiting for the guest in one Get. The time that the caller takes does not count.
	getTimeout = 5 * replyTimeout
)

// File is a regular file or a symbolic link for a box. Its path is as that of a wire.File.
type File struct {
	Path    string
	Content Content
	// Mode defaults to 644. With ByContent, a script or an ELF program is executable too.
	Mode      job.FileMode
	ByContent bool
	// Link is the target of a link, whose Content is empty.
	Link string
	// Archive says that Content is a tar archive, to be unpacked at Path.
	Archive bool
}

// Put queues files for the box. If one cannot be stored, or the box is lost, the next program's Run says so.
// An error is a failure to read a file's content, after which no program may be run.
func (c *Conn) Put(ctx context.Context, files []File) error {
	if len(files) == 0 {
		return nil
	}
	buffer := newPiece()
	defer pieces.Put(buffer)
	for _, f := range files {
		if err := c.put(ctx, f, buffer[:]); err != nil {
			return fmt.Errorf("read the content of %s: %w", f.Path, err)
		}
	}
	return nil
}

func (c *Conn) put(ctx context.Context, f File, buffer []byte) error {
	content, err := f.Content.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	for sent, size := int64(0), f.Content.Size(); c.Alive(); {
		n, err := fill(content, buffer)
		ended := errors.Is(err, io.EOF)
		if left := size - sent - int64(n); left < 0 || ended && left > 0 {
			err, ended = fmt.Errorf("it does not have %d bytes", size), false
		}
		if err != nil && !ended {
			if sent > 0 {
				c.abort(err) // The guest waits for the rest.
			}
			return err
		}
		timer := c.abortAfter(replyTimeout)
		if sent == 0 {
			mode := cmp.Or(f.Mode, 0o644)
			if f.ByContent && wire.IsProgram(buffer[:n]) {
				mode |= mode & 0o444 >> 2
			}
			c.out.Queue(wire.Encode(wire.KindPut, wire.File{Path: f.Path, Size: size, Mode: uint16(mode), Link: f.Link, Archive: f.Archive}))
		}
		if n > 0 {
			c.out.Queue(wire.Frame{Kind: wire.KindData, Payload: buffer[:n]})
		}
		timer.Stop()
		if sent += int64(n); ended {
			break
		}
	}
	return nil
}

// Receiver takes a file that comes out of a box. It need not read all of the content.
type Receiver func(file wire.File, content io.Reader) error

// Get calls each for every file that matches the request, up to job.MaxFiles, and returns those that were left
// out. After an error from each, the remaining files are dropped and the box stays usable.
func (c *Conn) Get(request wire.Get, each Receiver) ([]job.SkippedFile, error) {
	request.Files = job.MaxFiles
	d := &download{conn: c, left: request, each: each}
	skipped, err := d.run()
	if err != nil {
		c.abort(err)
		return nil, fmt.Errorf("the box was lost while files were taken from it: %w", err)
	}
	return skipped, d.refusal
}

// download is one Get under way.
type download struct {
	conn *Conn
	// left has what remains of the request's limits.
	left   wire.Get
	waited time.Duration
	each   Receiver
	// refusal is the error that each returned.
	refusal error
}

func (d *download) next() (reply, error) {
	began := time.Now()
	frame, err := d.conn.nextReply()
	if d.waited += time.Since(began); err == nil && d.waited > getTimeout {
		err = errNoAnswer
	}
	return frame, err
}

func (d *download) run() (skipped []job.SkippedFile, err error) {
	timer := d.conn.abortAfter(replyTimeout)
	err = d.conn.out.Send(wire.Encode(wire.KindGet, d.left))
	timer.Stop()
	for unlisted := 0; err == nil; {
		var frame reply
		switch frame, err = d.next(); {
		case err != nil:
		case frame.Kind == wire.KindDone && unlisted > 0:
			return append(skipped, job.SkippedFile{Path: ".", Reason: fmt.Sprint(unlisted, " more were left out")}), nil
		case frame.Kind == wire.KindDone:
			return skipped, nil
		case frame.Kind == wire.KindSkipped && len(skipped) == maxSkipped:
			unlisted++
		case frame.Kind == wire.KindSkipped:
			var left wire.Skipped
			left, err = wire.Decode[wire.Skipped](frame.Frame)
			skipped = append(skipped, job.SkippedFile{Path: left.Path, Reason: left.Reason})
		default:
			err = d.receiveFile(frame.Frame)
		}
	}
	return nil, err
}

// receiveFile reads one file, and subtracts it from the request's limits. It fails if they are passed.
func (d *download) receiveFile(first wire.Frame) error {
	head, err := expect[wire.File](d.conn, first, wire.KindFile)
	if err != nil {
		return err
	}
	d.left.Bytes, d.left.Files = d.left.Bytes-head.Size, d.left.Files-1
	if head.Size < 0 || d.left.Bytes < 0 || d.left.Files < 0 ||
		!fs.ValidPath(head.Path) || head.Path == "." || !utf8.ValidString(head.Path) || strings.ContainsRune(head.Path, 0) {
		return errors.New("the guest sent a file that was not asked for")
	}
	content := &fileReader{download: d, left: head.Size}
	if d.refusal == nil {
		d.refusal = d.each(head, content)
	}
	_, err = io.Copy(io.Discard, content)
	return err
}

// fileReader reads the Data frames of one file. The file may be shorter than announced, if it shrank meanwhile.
type fileReader struct {
	download *download
	left     int64
	frame    reply
	err      error
}

func (r *fileReader) Read(p []byte) (int, error) {
	if len(r.frame.Payload) == 0 && r.err == nil {
		r.frame.recycle()
		r.frame, r.err = r.download.next()
		switch r.left -= int64(len(r.frame.Payload)); {
		case errors.Is(r.err, io.EOF):
			r.err = io.ErrUnexpectedEOF
		case r.err != nil:
		case r.frame.Kind != wire.KindData || r.left < 0:
			r.err = errors.New("the guest sent a malformed file")
		case len(r.frame.Payload) == 0:
			r.err = io.EOF
		}
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(p, r.frame.Payload)
	r.frame.Payload = r.frame.Payload[n:]
	return n, nil
}
