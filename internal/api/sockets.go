package api

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/lib/relay"
	"github.com/sandtrail/sandtrail/internal/lib/wsconn"
	"github.com/sandtrail/sandtrail/job"
)

// pingInterval keeps proxies from closing a WebSocket that is quiet.
const pingInterval = 20 * time.Second

// A browser can set no header of a WebSocket but its protocols. So it offers socketProtocol, which is chosen, and its key
// after keyProtocolPrefix, which is never sent back.
const socketProtocol, keyProtocolPrefix = "sandtrail", "bearer."

func socketToken(r *http.Request) string {
	for protocol := range strings.SplitSeq(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ","), ",") {
		if token, isKey := strings.CutPrefix(strings.TrimSpace(protocol), keyProtocolPrefix); isKey {
			return token
		}
	}
	return ""
}

type portQuery struct {
	Name string `path:"name"`
	Port uint16 `path:"port" minimum:"1" maximum:"65535"`
}

type attachQuery struct {
	ID     job.ID `path:"id"`
	Output bool   `query:"output" default:"true" doc:"With false, only input is carried, and the scope read is not needed"`
}

// socketMessage is a text message to the client of a process.
type socketMessage struct {
	// Type is ack, error or end.
	Type   string `json:"type"`
	Detail string `json:"detail,omitempty"`
	*job.Outcome
}

func (s *Server) socketRoutes() {
	handle(s, route{
		pattern: "GET /v1/workspaces/{name}/ports/{port}", id: "connect-to-port", summary: "Connect to a port in a workspace, over a WebSocket",
		description: "The connection's bytes travel as binary messages, and an empty one ends its direction.",
		scopes:      scopeSubmitAndRead, status: http.StatusSwitchingProtocols,
	}, connectToPort)
	handle(s, route{
		pattern: "GET /v1/jobs/{id}/attach", id: "attach-to-process", summary: "Talk to a process or a terminal, over a WebSocket",
		description: "Its output comes from its start, as binary messages, and then a text message of the type end with its outcome. " +
			"Send its input as binary messages, or an Input as a text message, which is answered by one of the type ack or error.",
		scopes: scopeSubmit, status: http.StatusSwitchingProtocols,
	}, attachToProcess)
	handle(s, route{
		pattern: "POST /v1/jobs/{id}/input", id: "send-input", summary: "Send a process input, a signal or a new size",
		scopes: scopeSubmit, status: http.StatusNoContent, request: bodyOf[job.Input](jsonType),
	}, func(ctx context.Context, c *call, p *byID) error {
		input, err := readJSONBody[job.Input](ctx, c, nil)
		if err := cmp.Or(err, input.Validate()); err != nil {
			return err
		}
		return c.change(ctx, func(ctx context.Context) error {
			process, err := c.client.Attach(ctx, p.ID)
			if err != nil {
				return err
			}
			defer process.Close()
			return process.Send(ctx, input)
		})
	})
}

func (c *call) requireUpgrade() error {
	if !strings.EqualFold(c.request.Header.Get("Upgrade"), "websocket") {
		return newProblem(http.StatusUpgradeRequired, "malformed", "this route is a WebSocket")
	}
	return nil
}

// serveSocket upgrades the request, and runs work until it returns or ctx ends. Nothing can be answered afterwards.
func (c *call) serveSocket(ctx context.Context, work func(context.Context, *websocket.Conn)) {
	c.writing.Lock()
	c.upgraded = true
	c.writing.Unlock()
	// The key is in a header, which a browser sends only for a page that knows the key, so any origin will do.
	socket, err := websocket.Accept(c, c.request, &websocket.AcceptOptions{InsecureSkipVerify: true, Subprotocols: []string{socketProtocol}})
	if err != nil {
		return // The library has answered.
	}
	var pinging sync.WaitGroup
	defer pinging.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pinging.Go(func() {
		defer socket.CloseNow() //nolint:errcheck // It may be closed already.
		for ticks := time.Tick(pingInterval); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				pingCtx, cancel := context.WithTimeout(ctx, pingInterval)
				_ = socket.Ping(pingCtx) // A client that is not reading sends no pong, and is not gone for that.
				cancel()
			}
		}
	})
	work(ctx, socket)
}

func connectToPort(ctx context.Context, c *call, p *portQuery) error {
	return c.longRunning(ctx, func(ctx context.Context) error {
		if err := c.requireUpgrade(); err != nil {
			return err
		}
		conn, err := c.client.Workspace(p.Name).Dial(ctx, p.Port)
		if err != nil {
			return err
		}
		defer conn.Close()
		c.serveSocket(ctx, func(ctx context.Context, socket *websocket.Conn) {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			client := wsconn.New(socket)
			relay.Join(client, conn)
			_ = client.Close()
		})
		return nil
	})
}

func attachToProcess(ctx context.Context, c *call, p *attachQuery) error {
	if p.Output {
		if err := c.requireScopes(apikey.Read); err != nil {
			return err
		}
	}
	if err := cmp.Or(c.checkAccess(ctx, p.ID), c.requireUpgrade()); err != nil {
		return err
	}
	return c.longRunning(ctx, func(ctx context.Context) error {
		c.serveSocket(ctx, func(ctx context.Context, socket *websocket.Conn) {
			var sending sync.WaitGroup
			defer sending.Wait()
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			if p.Output {
				sending.Go(func() {
					defer cancel()
					c.sendOutput(ctx, socket, p.ID)
				})
			}
			c.receiveInput(ctx, socket, p.ID)
		})
		return nil
	})
}

// sendOutput closes the socket normally only once all of the output has been sent.
func (c *call) sendOutput(ctx context.Context, socket *websocket.Conn, id job.ID) {
	for event, err := range c.client.Follow(ctx, id, 0) {
		if err == nil && (event.Stream == job.Stdout || event.Stream == job.Stderr) {
			err = socket.Write(ctx, websocket.MessageBinary, event.Data)
		}
		if err != nil {
			return
		}
	}
	if result, err := c.client.Result(ctx, id); err == nil && wsjson.Write(ctx, socket, socketMessage{Type: "end", Outcome: &result.Outcome}) == nil {
		_ = socket.Close(websocket.StatusNormalClosure, "")
	}
}

// receiveInput returns when the socket closes. It attaches at the first input, so that an ended process can be read.
func (c *call) receiveInput(ctx context.Context, socket *websocket.Conn, id job.ID) {
	socket.SetReadLimit(2 * int64(job.MaxInputData))
	var process *client.Process
	for {
		kind, message, err := socket.Read(ctx)
		if err != nil {
			return
		}
		input := job.Input{Data: message}
		if kind == websocket.MessageText {
			input = job.Input{}
			err = decodeJSON(message, &input)
		}
		if err == nil && process == nil {
			if process, err = c.client.Attach(ctx, id); err == nil {
				defer process.Close() //nolint:gocritic // This happens once.
			}
		}
		if err == nil {
			err = process.Send(ctx, input)
		}
		if err != nil {
			_ = wsjson.Write(ctx, socket, socketMessage{Type: "error", Detail: cmp.Or(problemOf(err), errUnavailable).Detail})
		} else if kind == websocket.MessageText {
			_ = wsjson.Write(ctx, socket, socketMessage{Type: "ack"})
		}
	}
}
