package tunnel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/seeded"
)

func TestMain(m *testing.M) { seeded.Run(m) }

func TestAStreamYieldsItsWholeFramesAndSaysIfItWasCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var stream bytes.Buffer
		sent, out, ends := rapid.SliceOfN(rapid.Make[Frame](), 0, 5).Draw(t, "frames"), NewWriter(&stream), []int{0}
		for _, frame := range sent {
			_ = out.Send(frame)
			ends = append(ends, stream.Len())
		}
		for size := range stream.Len() + 1 {
			in := NewReader(iotest.OneByteReader(bytes.NewReader(stream.Bytes()[:size])), MaxData)
			whole, wantErr := 0, io.ErrUnexpectedEOF
			for ; whole < len(sent) && ends[whole+1] <= size; whole++ {
				if got, err := in.Next(); err != nil || got.Kind != sent[whole].Kind || !bytes.Equal(got.Payload, sent[whole].Payload) {
					t.Fatalf("frame %d of %d bytes: got %v, %v", whole, size, got, err)
				}
			}
			if ends[whole] == size {
				wantErr = io.EOF
			}
			if _, err := in.Next(); !errors.Is(err, wantErr) {
				t.Fatalf("after %d bytes: got %v, want %v", size, err, wantErr)
			}
		}
	})
}

func TestAnOversizedFrameIsRefusedByItsHeader(t *testing.T) {
	for size, fits := range map[uint32]bool{MaxData: true, MaxData + 1: false, math.MaxUint32: false} {
		header := binary.BigEndian.AppendUint32([]byte{1}, size)
		payload := bytes.NewReader(make([]byte, MaxData+1))
		frame, err := NewReader(io.MultiReader(bytes.NewReader(header), payload), MaxData).Next()
		if fits && (err != nil || len(frame.Payload) != MaxData) || !fits && (err == nil || payload.Len() <= MaxData) {
			t.Errorf("%d bytes: got %v, with %d unread", size, err, payload.Len())
		}
	}
}

func TestATunnelRefusesFramesThatBreakItsProtocol(t *testing.T) {
	frame := func(kind Kind, id uint32, rest []byte) Frame {
		return Frame{kind, append(binary.BigEndian.AppendUint32(nil, id), rest...)}
	}
	open := frame(KindOpen, 1, nil)
	for name, frames := range map[string][]Frame{
		"no stream's number":     {{KindFlow, []byte{0}}},
		"a number of this end's": {frame(KindOpen, 2, nil)},
		"a number in use":        {open, open},
		"data past the window":   {open, frame(KindFlow, 1, make([]byte, window)), frame(KindFlow, 1, []byte{0})},
		"data after the end":     {open, frame(KindFlow, 1, nil), frame(KindFlow, 1, []byte{0})},
		"credit for no data":     {open, frame(KindCredit, 1, []byte{0, 0, 0, 1})},
		"credit of a bad width":  {open, frame(KindCredit, 1, []byte{0})},
	} {
		tunnel := New(NewWriter(io.Discard), Client, func(*Stream, []byte) { <-t.Context().Done() })
		for i, f := range frames {
			if err := tunnel.Receive(f); (err != nil) != (i == len(frames)-1) {
				t.Errorf("%s: frame %d gave %v", name, i, err)
			}
		}
	}
}
