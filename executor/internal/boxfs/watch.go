package boxfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/internal/lib/tartree"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

var changeNames = map[fsnotify.Op]string{
	fsnotify.Create: "create", fsnotify.Write: "write", fsnotify.Remove: "remove", fsnotify.Rename: "rename", fsnotify.Chmod: "chmod",
}

type watcher struct {
	*fsnotify.Watcher
	request wscall.Request
	// dir is the absolute path of the request's.
	dir   string
	files *FS
	emit  func(wscall.Event) error
}

// newWatcher begins to watch a folder. The caller must call follow and Close.
func (f *FS) newWatcher(dir *os.Root, r wscall.Request, emit func(wscall.Event) error) (w *watcher, err error) {
	w = &watcher{request: r, dir: path.Clean(dir.Name()), files: f, emit: emit}
	// The kernel counts watches for each user, and the guest's own is the same in every box.
	AsUser(f.owner, func() { w.Watcher, err = fsnotify.NewWatcher() })
	if err != nil {
		return nil, err
	} else if err := w.add(w.dir, nil); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

func missedChanges(cause error) *wscall.Error {
	return wscall.Errorf(wscall.Failed, "the watch has missed changes: %v", cause)
}

// watch begins to watch a folder. follow sends the events until the stream's input ends, and must be called.
func (f *FS) watch(dir *os.Root, r wscall.Request, stream io.ReadWriter) (follow func() error, err error) {
	w, err := f.newWatcher(dir, r, func(event wscall.Event) error { return wscall.Send(stream, event) })
	if err != nil {
		return nil, err
	}
	return func() error {
		defer w.Close()
		go func() {
			_, _ = io.Copy(io.Discard, stream)
			_ = w.Close()
		}()
		if err := w.follow(); err != nil {
			return wscall.Send(stream, wscall.Event{Error: missedChanges(err)})
		}
		return nil
	}, nil
}

// add watches a folder, and for a recursive request those in it. It tells found, if set, of all that is in them.
func (w *watcher) add(dir string, found func(name string) error) error {
	if !w.request.Recursive {
		return w.Add(dir)
	}
	return filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = w.Add(name)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case errors.Is(err, unix.ENOSPC):
			return errors.New("it has more folders than the host lets one user watch")
		case err == nil && found != nil && name != dir:
			return found(name)
		}
		return err
	})
}

func (w *watcher) follow() error {
	for {
		select {
		case err := <-w.Errors:
			return err
		case event, open := <-w.Events:
			if !open {
				return nil
			} else if err := w.handle(event); err != nil {
				return err
			}
		}
	}
}

func (w *watcher) handle(event fsnotify.Event) error {
	if strings.HasPrefix(path.Base(event.Name), tartree.StagingPrefix) {
		return nil
	}
	for op, change := range changeNames {
		if event.Has(op) {
			if err := w.send(event.Name, change); err != nil {
				return err
			}
		}
	}
	if !event.Has(fsnotify.Create) || !w.request.Recursive {
		return nil
	}
	// A new folder may have been filled before its watch began.
	return w.add(event.Name, func(name string) error { return w.send(name, changeNames[fsnotify.Create]) })
}

func (w *watcher) send(name, change string) error {
	event := wscall.Event{Path: path.Join(w.request.Path, strings.TrimPrefix(name, w.dir)), Change: change}
	if w.request.Describe && change != changeNames[fsnotify.Remove] && change != changeNames[fsnotify.Rename] {
		if entry, err := w.files.describe(w.files.At(name), event.Path); err == nil {
			event.Entry = &entry
		}
	}
	return w.emit(event)
}
