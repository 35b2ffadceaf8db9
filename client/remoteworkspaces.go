package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/sandtrail/sandtrail/internal/lib/apiclient"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/internal/lib/wsconn"
	"github.com/sandtrail/sandtrail/job"
)

// workspacePath returns the route of something in a workspace.
func workspacePath(name, rest string) string {
	// A name of dots alone would lead to another route.
	return "/v1/workspaces/" + strings.ReplaceAll(url.PathEscape(cmp.Or(name, " ")), ".", "%2E") + rest
}

// do sends a request whose response has no content.
func (r *remote) do(ctx context.Context, method, path string, body apiclient.Body) error {
	nothing, err := r.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	return nothing.Close()
}

func (r *remote) workspaces(ctx context.Context) ([]job.Workspace, error) {
	list, err := call[struct{ Workspaces []job.Workspace }](ctx, r, http.MethodGet, "/v1/workspaces", nil)
	return list.Workspaces, err
}

func (r *remote) workspaceJobs(ctx context.Context, name string) ([]job.WorkspaceJob, error) {
	list, err := call[struct{ Jobs []job.WorkspaceJob }](ctx, r, http.MethodGet, workspacePath(name, "/jobs"), nil)
	return list.Jobs, err
}

func (r *remote) createWorkspace(ctx context.Context, spec job.WorkspaceSpec) (job.Result, error) {
	return call[job.Result](ctx, r, http.MethodPost, "/v1/workspaces", apiclient.JSON(spec))
}

func (r *remote) closeWorkspace(ctx context.Context, name string) error {
	return r.do(ctx, http.MethodDelete, workspacePath(name, ""), nil)
}

func (r *remote) pauseWorkspace(ctx context.Context, name string) error {
	return r.do(ctx, http.MethodPost, workspacePath(name, "/pause"), nil)
}

func (r *remote) snapshot(ctx context.Context, name string) (job.Snapshot, error) {
	return call[job.Snapshot](ctx, r, http.MethodPost, workspacePath(name, "/snapshots"), nil)
}

func (r *remote) snapshots(ctx context.Context) ([]job.Snapshot, error) {
	list, err := call[struct{ Snapshots []job.Snapshot }](ctx, r, http.MethodGet, "/v1/snapshots", nil)
	return list.Snapshots, err
}

func (r *remote) deleteSnapshot(ctx context.Context, id job.ID) error {
	return r.do(ctx, http.MethodDelete, "/v1/snapshots/"+id.String(), nil)
}

func (r *remote) addPreview(ctx context.Context, name string, port uint16, lifetime time.Duration) (job.Preview, error) {
	return call[job.Preview](ctx, r, http.MethodPost, workspacePath(name, "/previews"), apiclient.JSON(struct {
		Port     uint16       `json:"port"`
		Lifetime job.Duration `json:"lifetime"`
	}{port, job.Duration(lifetime)}))
}

func (r *remote) revokePreviews(ctx context.Context, name string) error {
	return r.do(ctx, http.MethodDelete, workspacePath(name, "/previews"), nil)
}

type fileListing struct {
	Files     []job.FileInfo
	Truncated bool
}

// fileRoute returns the method and the route of a call on files.
func fileRoute(name string, call wscall.Request) (method, route string) {
	file, query := "/files/"+url.PathEscape(call.Path), url.Values{"path": {call.Path}}
	switch call.Op {
	case wscall.Stat:
		method, route = http.MethodGet, "/stat"
	case wscall.List:
		method, route, query["after"], query["limit"] = http.MethodGet, "/folder", []string{call.After}, []string{strconv.Itoa(call.Limit)}
	case wscall.MakeFolder:
		method, route = http.MethodPut, "/folder"
	case wscall.Move:
		method, route, query["to"] = http.MethodPost, "/move", []string{call.To}
	case wscall.Pack:
		method, route, query["glob"] = http.MethodGet, "/archive", call.Globs
	case wscall.Unpack:
		method, route = http.MethodPut, "/archive"
	case wscall.Watch:
		method, route, query["recursive"] = http.MethodGet, "/watch", []string{strconv.FormatBool(call.Recursive)}
	case wscall.Read:
		return http.MethodGet, workspacePath(name, fmt.Sprintf("%s?offset=%d&length=%d", file, call.Offset, call.Length))
	case wscall.Write:
		return http.MethodPut, workspacePath(name, fmt.Sprintf("%s?mode=%o&open=false", file, call.Mode))
	case wscall.Remove:
		return http.MethodDelete, workspacePath(name, fmt.Sprintf("%s?recursive=%t", file, call.Recursive))
	default:
		return http.MethodGet, workspacePath(name, "/files")
	}
	return method, workspacePath(name, route+"?"+query.Encode())
}

func (r *remote) fileCall(ctx context.Context, name string, request wscall.Request, upload io.Reader) (answer fileAnswer, err error) {
	method, route := fileRoute(name, request)
	switch request.Op {
	case wscall.Stat:
		answer.Entries = make([]job.FileInfo, 1)
		answer.Entries[0], err = call[job.FileInfo](ctx, r, method, route, nil)
	case wscall.List:
		answer.FolderPage, err = call[job.FolderPage](ctx, r, method, route, nil)
	case wscall.Find:
		var listing fileListing
		listing, err = call[fileListing](ctx, r, method, route, nil)
		if answer.Entries = listing.Files; listing.Truncated {
			answer.Next = "more"
		}
	case wscall.Read, wscall.Pack:
		var body *apiclient.Response
		if body, err = r.open(ctx, method, route, nil); err == nil {
			size, _ := strconv.ParseInt(body.Header.Get("Sandtrail-File-Size"), 10, 64)
			answer.Content = &Content{body, body.ContentLength, size}
		}
	case wscall.Write, wscall.Unpack:
		err = r.upload(ctx, method, route, upload)
	default:
		err = r.do(ctx, method, route, nil)
	}
	return answer, err
}

// upload sends a body that can be read only once. It is tried again only if none of it has been read.
func (r *remote) upload(ctx context.Context, method, route string, content io.Reader) error {
	source := &uploadSource{Reader: content}
	err := r.do(ctx, method, route, func() (io.Reader, string) {
		source.retried.Store(source.begun.Load())
		return source, "application/octet-stream"
	})
	if failure := source.failure.Load(); failure != nil {
		return *failure
	}
	return err
}

// uploadSource notes a failure to read, which the HTTP client would report as one of the API's.
type uploadSource struct {
	io.Reader
	failure        atomic.Pointer[error]
	begun, retried atomic.Bool
}

func (s *uploadSource) Read(p []byte) (int, error) {
	n, err := 0, errors.New("the key is past its rate, and a part of the upload had been sent; send it again")
	if s.begun.Store(true); !s.retried.Load() {
		n, err = s.Reader.Read(p)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure.Store(&err)
	}
	return n, err
}

func (r *remote) watchFiles(ctx context.Context, name string, request wscall.Request) (*Watch, error) {
	method, route := fileRoute(name, request)
	lines, err := r.open(ctx, method, route, nil)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(lines)
	return &Watch{func() (event wscall.Event, err error) {
		err = decoder.Decode(&event)
		return event, err
	}, lines}, nil
}

func (r *remote) openSocket(ctx context.Context, path string) (*websocket.Conn, error) {
	options := &websocket.DialOptions{HTTPClient: r.api.HTTP, HTTPHeader: http.Header{"Authorization": {"Bearer " + r.api.Key}}}
	socket, response, err := websocket.Dial(ctx, r.api.URL+path, options) //nolint:bodyclose // The library does.
	if err != nil && response != nil && response.Body != nil {
		return nil, &problem{r.api.ReadProblem(response, response.Body)}
	} else if err != nil {
		return nil, fmt.Errorf("no answer from the API at %s: %w", r.api.URL, err)
	}
	return socket, nil
}

func (r *remote) dial(ctx context.Context, name string, port uint16) (Conn, error) {
	socket, err := r.openSocket(ctx, workspacePath(name, fmt.Sprint("/ports/", port)))
	if err != nil {
		return nil, err
	}
	return wsconn.New(socket), nil
}

func (r *remote) attach(ctx context.Context, id job.ID) (*Process, error) {
	socket, err := r.openSocket(ctx, fmt.Sprintf("/v1/jobs/%s/attach?output=false", id))
	if err != nil {
		return nil, err
	}
	return &Process{close: socket.CloseNow, send: func(ctx context.Context, input job.Input) error {
		var answer struct{ Type, Detail string }
		err := wsjson.Write(ctx, socket, input)
		if err == nil {
			err = wsjson.Read(ctx, socket, &answer)
		}
		if err == nil && answer.Type != "ack" {
			return callError{ErrWorkspaceFailed, answer.Detail}
		}
		return err
	}}, nil
}
