package docker

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/docker/docker/api/types/mount"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// socketName is an empty file beside the guest, over which a box's socket is mounted.
const socketName = "socket"

const socketTarget = wire.GuestDir + "/" + socketName

// mayUseSocket reports whether to try a socket in place of the engine's relay, which takes two more processes for
// each message. The engine must see this process's files, and gVisor gives a box none of the host's sockets.
func (b *Backend) mayUseSocket() bool {
	return strings.HasPrefix(b.engine.DaemonHost(), "unix://") && !b.isGVisor() && (b.socketWorked.Load() || !b.socketFailed.Load())
}

// guestSocket takes the one connection of one box's guest. It is closed and removed before the box is given a job,
// so a job finds only a file at which nothing listens.
type guestSocket struct {
	dir      string
	listener *net.UnixListener
}

func listenForGuest() (*guestSocket, error) {
	// Only this user and the engine can enter the folder. The socket is open to all, since the box's root may be anyone.
	dir, err := os.MkdirTemp("", "sandtrail-box-")
	if err != nil {
		return nil, err
	}
	s := &guestSocket{dir: dir}
	if s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: s.path()}); err == nil {
		err = os.Chmod(s.path(), 0o666)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *guestSocket) path() string { return filepath.Join(s.dir, socketName) }

func (s *guestSocket) mount() mount.Mount {
	return mount.Mount{Type: mount.TypeBind, Source: s.path(), Target: socketTarget, ReadOnly: true}
}

// accept gives up when ctx ends, or guestEnded is closed.
func (s *guestSocket) accept(ctx context.Context, guestEnded <-chan struct{}) (*net.UnixConn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-guestEnded:
		case <-ctx.Done():
		}
		_ = s.listener.Close()
	}()
	return s.listener.AcceptUnix()
}

func (s *guestSocket) close() {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	_ = os.RemoveAll(s.dir)
}
