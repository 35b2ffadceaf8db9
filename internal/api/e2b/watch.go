package e2b

import (
	"context"
	"errors"
	"net/http"
	"path"
	"path/filepath"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
	// AllowNetworkMounts changes nothing, since no folder that can be watched is one.
	AllowNetworkMounts bool `json:"allowNetworkMounts"`
}

type fileEvent struct {
	// Name is relative to the folder that is watched.
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *entryInfo `json:"entry,omitempty"`
}

type watchResponse struct {
	Start      *empty     `json:"start,omitempty"`
	Filesystem *fileEvent `json:"filesystem,omitempty"`
	KeepAlive  *empty     `json:"keepalive,omitempty"`
}

func eventIn(dir location, e wscall.Event) *fileEvent {
	changed := e.Path
	if !path.IsAbs(changed) {
		changed = path.Join("/sandbox", changed)
	}
	name, _ := filepath.Rel(dir.called, changed) // Both are absolute.
	event := &fileEvent{Name: name, Type: "EVENT_TYPE_" + strings.ToUpper(e.Change)}
	if e.Entry != nil {
		event.Entry = entryAt(dir.child(name).shown, *e.Entry)
	}
	return event
}

func watchDir(ctx context.Context, c *call, r *watchRequest, send func(watchResponse) error) error {
	dir, err := c.locateFolder(ctx, r.Path)
	if err != nil {
		return err
	}
	_, events, err := c.begin(ctx, wscall.Request{Op: wscall.Watch, Path: dir.called, Recursive: r.Recursive, Describe: r.IncludeEntry}, nil)
	if err != nil {
		return err
	}
	defer events.Close()
	for err = send(watchResponse{Start: &empty{}}); err == nil; {
		var event wscall.Event
		if event, err = wscall.Receive[wscall.Event](events); errors.Is(err, client.ErrWorkspaceFailed) {
			return errGone
		} else if event.Error != nil {
			return refuse(http.StatusConflict, "%s", event.Error.Message)
		} else if err == nil {
			err = send(watchResponse{Filesystem: eventIn(dir, event)})
		}
	}
	return err
}

// watcher has an id that is the guest's own, a colon and the folder, so that any replica can serve it.
type watcher struct {
	ID string `json:"watcherId"`
}

func createWatcher(ctx context.Context, c *call, r *watchRequest) (watcher, error) {
	dir, err := c.locateFolder(ctx, r.Path)
	if err != nil {
		return watcher{}, err
	}
	reply, err := c.ask(ctx, wscall.Request{Op: wscall.OpenWatcher, Path: dir.called, Recursive: r.Recursive, Describe: r.IncludeEntry})
	return watcher{reply.Watcher + ":" + dir.shown}, err
}

type eventList struct {
	Events []*fileEvent `json:"events,omitempty"`
}

func pollWatcher(ctx context.Context, c *call, r *watcher) (list eventList, err error) {
	id, folder, _ := strings.Cut(r.ID, ":")
	dir, err := locate(folder)
	if err != nil {
		return list, err
	}
	reply, err := c.ask(ctx, wscall.Request{Op: wscall.PollWatcher, Watcher: id})
	for _, event := range reply.Events {
		list.Events = append(list.Events, eventIn(dir, event))
	}
	return list, err
}

func removeWatcher(ctx context.Context, c *call, r *watcher) (empty, error) {
	id, _, _ := strings.Cut(r.ID, ":")
	_, err := c.ask(ctx, wscall.Request{Op: wscall.CloseWatcher, Watcher: id})
	return empty{}, err
}
