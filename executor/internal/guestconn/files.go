package guestconn

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// maxSkipped bounds the list of files that Get left out.
const maxSkipped = 100

// File is a regular file that goes into a box or came out of one. Its path is relative to /sandbox.
type File struct {
	Path       string
	Content    string
	Executable bool
}

// Put queues files for the box. If one cannot be stored, the next program's Exit says so.
func (c *Conn) Put(files []File) {
	if len(files) == 0 {
		return
	}
	timer := c.abortAfter(replyTimeout)
	defer timer.Stop()
	var piece []byte
	for _, f := range files {
		c.out.Queue(wire.Encode(wire.KindPut, wire.File{Path: f.Path, Size: int64(len(f.Content)), Executable: f.Executable}))
		for rest := f.Content; rest != ""; rest = rest[len(piece):] {
			piece = append(piece[:0], rest[:min(len(rest), wire.MaxData)]...)
			c.out.Queue(wire.Frame{Kind: wire.KindData, Payload: piece})
			timer.Reset(replyTimeout)
		}
	}
}

// Get calls each for every file that matches the request, and returns those that were left out.
func (c *Conn) Get(request wire.Get, each func(File)) (skipped []job.SkippedFile, err error) {
	defer c.abortAfter(5 * replyTimeout).Stop()
	defer func() {
		if err != nil {
			c.abort(err)
			err = fmt.Errorf("the box was lost while files were taken from it: %w", err)
		}
	}()
	request.Bytes, request.Files = int64(job.MaxInput), job.MaxFiles
	if err := c.out.Send(wire.Encode(wire.KindGet, request)); err != nil {
		return nil, err
	}
	for unlisted := 0; ; {
		frame, err := c.nextReply()
		switch {
		case err != nil:
			return nil, err
		case frame.Kind == wire.KindDone && unlisted > 0:
			return append(skipped, job.SkippedFile{Path: ".", Reason: fmt.Sprint(unlisted, " more were left out")}), nil
		case frame.Kind == wire.KindDone:
			return skipped, nil
		case frame.Kind == wire.KindSkipped && len(skipped) == maxSkipped:
			unlisted++
		case frame.Kind == wire.KindSkipped:
			left, err := wire.Decode[wire.Skipped](frame)
			if err != nil {
				return nil, err
			}
			skipped = append(skipped, job.SkippedFile{Path: left.Path, Reason: left.Reason})
		default:
			f, err := c.receiveFile(frame, &request)
			if err != nil {
				return nil, err
			}
			each(f)
		}
	}
}

// receiveFile reads one file, and subtracts it from the request's limits. It fails if they are passed.
func (c *Conn) receiveFile(first wire.Frame, left *wire.Get) (File, error) {
	head, err := expect[wire.File](c, first, wire.KindFile)
	if err != nil {
		return File{}, err
	}
	left.Bytes, left.Files = left.Bytes-head.Size, left.Files-1
	if head.Size < 0 || left.Bytes < 0 || left.Files < 0 ||
		!fs.ValidPath(head.Path) || head.Path == "." || !utf8.ValidString(head.Path) || strings.ContainsRune(head.Path, 0) {
		return File{}, errors.New("the guest sent a file that was not asked for")
	}
	var content strings.Builder
	content.Grow(int(head.Size))
	for {
		switch frame, err := c.nextReply(); {
		case err != nil:
			return File{}, err
		case frame.Kind != wire.KindData || int64(content.Len()+len(frame.Payload)) > head.Size:
			return File{}, errors.New("the guest sent a malformed file")
		case len(frame.Payload) == 0:
			return File{head.Path, content.String(), head.Executable}, nil
		default:
			content.Write(frame.Payload)
		}
	}
}
