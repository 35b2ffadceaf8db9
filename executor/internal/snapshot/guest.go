package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/job"
)

// receive passes on the frames of a service up to its Done.
func receive(in *tunnel.Reader, each func(wire.Frame) error) error {
	for {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		} else if err != nil {
			return err
		}
		if frame.Kind == wire.KindDone {
			done, err := wire.Decode[wire.Done](frame)
			if err == nil && done.Fault != "" {
				err = &GuestError{done.Fault}
			}
			return err
		} else if err := each(frame); err != nil {
			return err
		}
	}
}

// GuestError is a failure in the box, such as a disk that is too small. Its text may hold a path of the user's.
type GuestError struct{ text string }

func (e *GuestError) Error() string { return e.text }

// maxListingBytes bounds the memory that a box's entries take in the worker.
const maxListingBytes = 256 << 20

// scan lists a box's entries, but for sockets, which mean nothing without their process.
func scan(ctx context.Context, box Box) (entries []wire.Entry, leftOut []string, err error) {
	const entryOverhead, maxLeftOut = 200, 3
	stream, done := box.OpenService(ctx, wire.ServiceScan)
	defer done()
	size := 0
	err = receive(tunnel.NewReader(stream, wire.MaxReply), func(frame wire.Frame) error {
		if size += len(frame.Payload) + entryOverhead; size > maxListingBytes {
			return fmt.Errorf("the list of its files is longer than %v", job.Size(maxListingBytes))
		}
		if frame.Kind == wire.KindSkipped {
			skipped, err := wire.Decode[wire.Skipped](frame)
			if len(leftOut) < maxLeftOut {
				leftOut = append(leftOut, fmt.Sprintf("%.200q: %.200s", skipped.Path, skipped.Reason))
			}
			return err
		}
		e, err := wire.Decode[wire.Entry](frame)
		if slices.Contains([]uint32{wire.TypeFile, wire.TypeFolder, wire.TypeLink, wire.TypePipe, wire.TypeRemoved}, e.Mode&wire.TypeMask) {
			entries = append(entries, e)
		}
		return err
	})
	return entries, leftOut, err
}

// requestFiles asks the guest for some files, and returns its answers, which are in the same order. done must be called.
func requestFiles(ctx context.Context, box Box, paths []string) (answers *tunnel.Reader, done func()) {
	var asking sync.WaitGroup
	stream, closeStream := box.OpenService(ctx, wire.ServiceFetch)
	asking.Go(func() {
		out := tunnel.NewWriter(stream)
		for _, name := range paths {
			out.Queue(wire.Encode(wire.KindEntry, wire.Entry{Path: name}))
		}
		_, _ = out.Flush(), stream.CloseWrite() // A broken stream also fails the reading.
	})
	return tunnel.NewReader(stream, wire.MaxReply), func() {
		closeStream()
		asking.Wait()
	}
}
