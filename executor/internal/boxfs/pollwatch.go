package boxfs

import (
	"crypto/rand"
	"errors"
	"os"
	"sync"

	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// These bound the guest's memory for watchers that nobody polls.
const (
	maxPolledWatchers = 16
	maxUnreadBytes    = 512 << 10
	eventOverhead     = 100
)

// polledWatchers keeps the changes of folders until they are asked for. The zero value has no watcher.
type polledWatchers struct {
	mu   sync.Mutex
	byID map[string]*polledWatcher
}

// polledWatcher's fields, but for the first, are guarded by the mutex of its polledWatchers.
type polledWatcher struct {
	*watcher
	unread []wscall.Event
	size   int
	// failure is why it has stopped, if it has.
	failure error
}

func (f *FS) openWatcher(dir *os.Root, r wscall.Request) (id string, err error) {
	all, polled := &f.watchers, new(polledWatcher)
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.byID) >= maxPolledWatchers {
		return "", wscall.Errorf(wscall.Failed, "the workspace has %d watchers, which is the most that it may; stop one", maxPolledWatchers)
	}
	polled.watcher, err = f.newWatcher(dir, r, func(event wscall.Event) error {
		all.mu.Lock()
		defer all.mu.Unlock()
		if polled.size += len(event.Path) + eventOverhead; event.Entry != nil {
			polled.size += entrySize(*event.Entry) + eventOverhead
		}
		if polled.size > maxUnreadBytes {
			return errors.New("too many came between two polls")
		}
		polled.unread = append(polled.unread, event)
		return nil
	})
	if err != nil {
		return "", err
	}
	if id = rand.Text(); all.byID == nil {
		all.byID = map[string]*polledWatcher{}
	}
	all.byID[id] = polled
	go func() {
		err := polled.follow()
		_ = polled.Close()
		all.mu.Lock()
		defer all.mu.Unlock()
		polled.failure = err
	}()
	return id, nil
}

// serve answers PollWatcher and CloseWatcher. A watcher that has failed says so once its events have been read.
func (all *polledWatchers) serve(r wscall.Request) (reply wscall.Reply) {
	all.mu.Lock()
	defer all.mu.Unlock()
	switch polled := all.byID[r.Watcher]; {
	case polled == nil:
		reply.Error = wscall.Errorf(wscall.NoFile, "there is no watcher %.40q; it was stopped, or the workspace was paused", r.Watcher)
	case r.Op == wscall.CloseWatcher:
		delete(all.byID, r.Watcher)
		go polled.Close() //nolint:errcheck // It waits for an event that is being added, which needs the mutex.
	case len(polled.unread) == 0 && polled.failure != nil:
		reply.Error = missedChanges(polled.failure)
	default:
		reply.Events, polled.unread, polled.size = polled.unread, nil, 0
	}
	return reply
}
