package executor

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"

	"github.com/sandtrail/sandtrail/executor/internal/mask"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/relay"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// ServeCall has the guest of an open workspace answer a direct call, whose request has been read from conn. Secrets
// are masked in all that comes back, but for the bytes of a connection. After an error the answer is incomplete.
func (w *Workspace) ServeCall(ctx context.Context, request wscall.Request, conn Conn) error {
	secrets := w.secrets.Masker()
	guest, done := w.held.Box().OpenService(ctx, wire.ServiceCall)
	defer done()
	asked := request
	if request.Op == wscall.Read && (request.Offset > 0 || request.Length > 0) {
		// A secret may lie across either end of the range.
		asked.Offset = max(request.Offset-secrets.Longest(), 0)
		if request.Length > 0 {
			asked.Length += request.Offset - asked.Offset + secrets.Longest()
		}
	}
	if err := wscall.Send(guest, asked); err != nil {
		return err
	}
	if request.Op != wscall.Dial {
		// The caller's side carries an upload, or else ends only when the caller has gone.
		go func() {
			if _, err := spool.Copy(guest, conn); err == nil {
				_ = guest.CloseWrite()
			} else {
				_ = guest.Reset()
			}
		}()
	}
	reply, err := wscall.Receive[wscall.Reply](guest)
	if err != nil {
		return err
	}
	if err := wscall.Send(conn, maskReply(secrets, reply, request)); err != nil || reply.Error != nil {
		return err
	}
	switch {
	case request.Op == wscall.Dial:
		relay.Join(conn, guest)
	case request.Op == wscall.Watch:
		err = maskEvents(conn, guest, secrets)
	case request.Op == wscall.Pack && !secrets.Empty():
		err = maskArchive(conn, guest, secrets)
	case request.Op == wscall.Read && (request.Offset > 0 || request.Length > 0):
		err = sendRange(conn, secrets.SameLengthReader(guest), request.Offset-asked.Offset, request.Length)
	case request.Op == wscall.Read || request.Op == wscall.Pack:
		_, err = spool.Copy(conn, secrets.Reader(guest))
	}
	return err
}

func maskReply(secrets *mask.Secrets, reply wscall.Reply, request wscall.Request) wscall.Reply {
	if reply.Error != nil {
		reply.Error.Message = secrets.Text(reply.Error.Message)
	}
	for i := range reply.Entries {
		maskEntry(secrets, &reply.Entries[i])
	}
	for i := range reply.Events {
		maskEvent(secrets, &reply.Events[i])
	}
	reply.Masked = !secrets.Empty() && request.Offset == 0 && request.Length == 0
	return reply
}

func maskEntry(secrets *mask.Secrets, e *wscall.Entry) {
	for ; e != nil && !secrets.Empty(); e = e.Resolved {
		metadata := make(map[string]string, len(e.Metadata))
		for name, value := range e.Metadata {
			metadata[secrets.Text(name)] = secrets.Text(value)
		}
		e.Path, e.Link, e.Metadata = []byte(secrets.Text(string(e.Path))), []byte(secrets.Text(string(e.Link))), metadata
	}
}

func maskEvent(secrets *mask.Secrets, event *wscall.Event) {
	if event.Path = secrets.Text(event.Path); event.Error != nil {
		event.Error.Message = secrets.Text(event.Error.Message)
	}
	maskEntry(secrets, event.Entry)
}

func sendRange(to io.Writer, content io.Reader, skip, length int64) error {
	if _, err := io.CopyN(io.Discard, content, skip); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	_, err := spool.Copy(to, io.LimitReader(content, cmp.Or(length, math.MaxInt64)))
	return err
}

func maskEvents(to io.Writer, from io.Reader, secrets *mask.Secrets) error {
	for {
		event, err := wscall.Receive[wscall.Event](from)
		if errors.Is(err, io.EOF) {
			return nil
		} else if maskEvent(secrets, &event); err == nil {
			err = wscall.Send(to, event)
		}
		if err != nil {
			return err
		}
	}
}

func maskArchive(to io.Writer, from io.Reader, secrets *mask.Secrets) error {
	buffered := bufio.NewWriterSize(to, wire.MaxData)
	for in, out := tar.NewReader(from), tar.NewWriter(buffered); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return cmp.Or(out.Close(), buffered.Flush())
		} else if err != nil {
			return err
		}
		header.Name, header.Linkname = secrets.Text(header.Name), secrets.Text(header.Linkname)
		for key, value := range header.PAXRecords {
			header.PAXRecords[key] = secrets.Text(value)
		}
		if err := out.WriteHeader(header); err != nil {
			return err
		} else if _, err := io.Copy(out, secrets.SameLengthReader(in)); err != nil {
			return err
		}
	}
}
