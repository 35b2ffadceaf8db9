package e2b

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"path"
	"time"

	"connectrpc.com/connect"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// maxListing bounds the entries of one ListDir, which has no pages.
const maxListing = 100_000

func routeFilesystem(routes *http.ServeMux) {
	const service = "/filesystem.Filesystem/"
	unary(routes, service+"Stat", statEntry)
	unary(routes, service+"MakeDir", makeDir)
	unary(routes, service+"Move", move)
	unary(routes, service+"ListDir", listDir)
	unary(routes, service+"Remove", remove)
	serverStream(routes, service+"WatchDir", watchResponse{KeepAlive: &empty{}}, watchDir)
	unary(routes, service+"CreateWatcher", createWatcher)
	unary(routes, service+"GetWatcherEvents", pollWatcher)
	unary(routes, service+"RemoveWatcher", removeWatcher)
}

// begin makes a direct call, and returns its reply and what follows that, which must be closed.
func (c *call) begin(ctx context.Context, r wscall.Request, upload io.Reader) (wscall.Reply, io.ReadCloser, error) {
	reply, rest, err := c.workspace().Call(ctx, r, upload)
	switch {
	case errors.Is(err, client.ErrNoWorkspace):
		err = errGone
	case errors.Is(err, client.ErrDiskFull):
		err = refuse(http.StatusInsufficientStorage, "%v", err)
	case reply.Error != nil && reply.Error.Code == wscall.IsFolder:
		err = invalid("%v", err)
	}
	return reply, rest, err
}

// ask makes a direct call whose reply is all of its answer.
func (c *call) ask(ctx context.Context, r wscall.Request) (wscall.Reply, error) {
	reply, rest, err := c.begin(ctx, r, nil)
	if err == nil {
		_ = rest.Close()
	}
	return reply, err
}

type entryInfo struct {
	Name          string            `json:"name"`
	Type          string            `json:"type"`
	Path          string            `json:"path"`
	Size          int64             `json:"size,string"`
	Mode          fs.FileMode       `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

const (
	typeFile      = "FILE_TYPE_FILE"
	typeDirectory = "FILE_TYPE_DIRECTORY"
	typeSymlink   = "FILE_TYPE_SYMLINK"
)

// entryAt describes a link with the type and mode of what it leads to, as E2B does. Pipes and sockets count as files,
// since E2B's clients drop an entry that has no type.
func entryAt(shown string, e wscall.Entry) *entryInfo {
	info := &entryInfo{
		Name: path.Base(shown), Type: typeFile, Path: shown, Size: e.Size, Permissions: e.Mode.String(), Owner: userName, Group: userName,
		ModifiedTime: e.Modified, IsSymlink: e.Mode.Type() == fs.ModeSymlink, SymlinkTarget: string(e.Link), Metadata: e.Metadata,
	}
	if e.Resolved != nil {
		e, info.SymlinkTarget = *e.Resolved, absolute(string(e.Resolved.Path))
	}
	if info.Mode = e.Mode.Perm(); e.Mode.IsDir() {
		info.Type = typeDirectory
	} else if e.Mode.Type() == fs.ModeSymlink {
		info.Type = typeSymlink
	}
	return info
}

type pathRequest struct {
	Path string `json:"path"`
}

type entryResponse struct {
	Entry *entryInfo `json:"entry"`
}

func (c *call) stat(ctx context.Context, at location) (entryResponse, error) {
	reply, err := c.ask(ctx, wscall.Request{Op: wscall.Stat, Path: at.called})
	if err != nil {
		return entryResponse{}, err
	} else if len(reply.Entries) != 1 {
		return entryResponse{}, client.ErrWorkspaceFailed
	}
	return entryResponse{entryAt(at.shown, reply.Entries[0])}, nil
}

func statEntry(ctx context.Context, c *call, r *pathRequest) (entryResponse, error) {
	at, err := locate(r.Path)
	if err != nil {
		return entryResponse{}, err
	}
	return c.stat(ctx, at)
}

// locateFolder tells a path that is no folder from one that does not exist, which a call on it does not.
func (c *call) locateFolder(ctx context.Context, name string) (location, error) {
	at, err := locate(name)
	if err != nil {
		return at, err
	}
	found, err := c.stat(ctx, at)
	if err == nil && found.Entry.Type != typeDirectory {
		err = invalid("%s is not a folder", at.shown)
	}
	return at, err
}

func makeDir(ctx context.Context, c *call, r *pathRequest) (entryResponse, error) {
	at, err := c.locateFolder(ctx, r.Path)
	if err == nil {
		return entryResponse{}, connect.NewError(connect.CodeAlreadyExists, errors.New(at.shown+" exists already"))
	} else if !errors.Is(err, client.ErrNoFile) {
		return entryResponse{}, err
	} else if _, err := c.ask(ctx, wscall.Request{Op: wscall.MakeFolder, Path: at.called}); err != nil {
		return entryResponse{}, err
	}
	return c.stat(ctx, at)
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func move(ctx context.Context, c *call, r *moveRequest) (entryResponse, error) {
	from, fromErr := locate(r.Source)
	to, err := locate(r.Destination)
	if fromErr != nil {
		return entryResponse{}, fromErr
	} else if err == nil {
		_, err = c.ask(ctx, wscall.Request{Op: wscall.Move, Path: from.called, To: to.called})
	}
	if err != nil {
		return entryResponse{}, err
	}
	return c.stat(ctx, to)
}

// remove succeeds for a path that does not exist.
func remove(ctx context.Context, c *call, r *pathRequest) (empty, error) {
	at, err := locate(r.Path)
	if err == nil {
		_, err = c.ask(ctx, wscall.Request{Op: wscall.Remove, Path: at.called, Recursive: true})
	}
	if errors.Is(err, client.ErrNoFile) {
		err = nil
	}
	return empty{}, err
}

type listRequest struct {
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

type listing struct {
	Entries []*entryInfo `json:"entries,omitempty"`
}

func listDir(ctx context.Context, c *call, r *listRequest) (found listing, err error) {
	at, err := c.locateFolder(ctx, r.Path)
	if err == nil {
		err = found.add(ctx, c, at, max(r.Depth, 1))
	}
	return found, err
}

// add lists a folder in order of name, with what is in each of its folders after that folder. It follows no link there.
func (l *listing) add(ctx context.Context, c *call, dir location, depth uint32) error {
	for request := (wscall.Request{Op: wscall.List, Path: dir.called, Limit: client.MaxPageEntries}); ; {
		page, err := c.ask(ctx, request)
		for _, e := range page.Entries {
			child := dir.child(path.Base(string(e.Path)))
			if l.Entries = append(l.Entries, entryAt(child.shown, e)); len(l.Entries) > maxListing {
				return invalid("the listing has more than %d entries; ask for a smaller depth, or use a command", maxListing)
			} else if !e.Mode.IsDir() || depth == 1 {
				continue
			} else if err := l.add(ctx, c, child, depth-1); err != nil && !errors.Is(err, client.ErrNoFile) {
				return err
			}
		}
		if request.After = page.Next; err != nil || page.Next == "" {
			return err
		}
	}
}
