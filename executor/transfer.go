package executor

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// mostSkipped bounds the list of what was left out.
const mostSkipped = 100

// put queues files. A failure to store one shows in the next program's Exit.
func (b *box) put(files []file) {
	if len(files) == 0 {
		return
	}
	timer := b.deadline(patience)
	defer timer.Stop()
	var piece []byte
	for _, f := range files {
		b.out.Queue(wire.Encode(wire.KindPut, wire.File{Path: f.path, Size: int64(len(f.content)), Executable: f.executable}))
		for rest := f.content; rest != ""; rest = rest[len(piece):] {
			piece = append(piece[:0], rest[:min(len(rest), wire.MaxData)]...)
			b.out.Queue(wire.Frame{Kind: wire.KindData, Payload: piece})
			timer.Reset(patience)
		}
	}
}

// get passes each matching file to each, and returns what was left out.
func (b *box) get(request wire.Get, each func(file)) (skipped []job.SkippedFile, err error) {
	defer b.deadline(5 * patience).Stop()
	defer func() {
		if err != nil {
			b.hangUp(err)
			err = fmt.Errorf("the box was lost while files were taken from it: %w", err)
		}
	}()
	request.Bytes, request.Files = int64(job.MaxInput), job.MaxFiles
	if err := b.out.Send(wire.Encode(wire.KindGet, request)); err != nil {
		return nil, err
	}
	for unlisted := 0; ; {
		frame, err := b.next()
		switch {
		case err != nil:
			return nil, err
		case frame.Kind == wire.KindDone && unlisted > 0:
			return append(skipped, job.SkippedFile{Path: ".", Reason: fmt.Sprint(unlisted, " more were left out")}), nil
		case frame.Kind == wire.KindDone:
			return skipped, nil
		case frame.Kind == wire.KindSkipped && len(skipped) == mostSkipped:
			unlisted++
		case frame.Kind == wire.KindSkipped:
			left, err := wire.Decode[wire.Skipped](frame)
			if err != nil {
				return nil, err
			}
			skipped = append(skipped, job.SkippedFile{Path: left.Path, Reason: left.Reason})
		default:
			f, err := b.receiveFile(frame, &request)
			if err != nil {
				return nil, err
			}
			each(f)
		}
	}
}

// receiveFile holds the guest to what is left of the request's limits.
func (b *box) receiveFile(first wire.Frame, left *wire.Get) (file, error) {
	head, err := expect[wire.File](b, first, wire.KindFile)
	if err != nil {
		return file{}, err
	}
	left.Bytes, left.Files = left.Bytes-head.Size, left.Files-1
	if head.Size < 0 || left.Bytes < 0 || left.Files < 0 ||
		!fs.ValidPath(head.Path) || head.Path == "." || !utf8.ValidString(head.Path) || strings.ContainsRune(head.Path, 0) {
		return file{}, errors.New("the guest sent a file that was not asked for")
	}
	var content strings.Builder
	content.Grow(int(head.Size))
	for {
		switch frame, err := b.next(); {
		case err != nil:
			return file{}, err
		case frame.Kind != wire.KindData || int64(content.Len()+len(frame.Payload)) > head.Size:
			return file{}, errors.New("the guest sent a malformed file")
		case len(frame.Payload) == 0:
			return file{head.Path, content.String(), head.Executable}, nil
		default:
			content.Write(frame.Payload)
		}
	}
}
