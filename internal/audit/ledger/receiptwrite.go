package ledger

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/sandtrail/sandtrail/internal/lib/checked"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/internal/lib/jsonstream"
	"github.com/sandtrail/sandtrail/job"
)

// checkStored reads the large contents once, so that damage is reported before any of the receipt is written.
func (r *Receipt) checkStored(ctx context.Context) error {
	if r.Content == nil {
		return nil
	}
	for hash, blob := range r.Content.stored {
		if err := readToEnd(ctx, blob); checked.IsMismatch(err) {
			return fmt.Errorf("the content of its file %s has been changed; run `audit verify`", hash)
		} else if err != nil {
			return fmt.Errorf("read its content, which --no-content leaves out: %w", err)
		}
	}
	return nil
}

// WriteJSON writes the receipt as one line, without holding its large contents in memory. It is safe to show in
// a terminal.
func (r *Receipt) WriteJSON(ctx context.Context, w io.Writer) error {
	head, contents := *r, map[string]jsonstream.Open{}
	if r.Content != nil {
		for hash, blob := range r.Content.stored {
			contents[hash] = blob.Open
		}
		for hash, data := range r.Content.Blobs {
			contents[hash] = job.StringBlob(string(data)).Open
		}
		head.Content = new(*r.Content)
		head.Content.Blobs = nil
	}
	text, err := json.Marshal(head)
	if err != nil {
		return err
	}
	// No string can hold this, since its quotes would be escaped there.
	const member = `"contents_base64":`
	before, after, found := bytes.Cut(escape.JSON(text), []byte(member+"null"))
	out := bufio.NewWriter(w)
	if _, _ = out.Write(before); found { // Flush returns the first error.
		fmt.Fprint(out, member)
		if err := jsonstream.WriteObject(ctx, out, contents, jsonstream.Base64); err != nil {
			return err
		}
	}
	_, _ = out.Write(after)
	fmt.Fprintln(out)
	return out.Flush()
}
