package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/sandtrail/sandtrail/queue"
)

// Redis is a private server that keeps its data across restarts.
type Redis struct {
	Dir      string
	Port     int
	Password string
	// Options are further lines of configuration.
	Options []string
}

// URL connects to the server.
func (r Redis) URL() string { return fmt.Sprintf("redis://:%s@%s", r.Password, Loopback(r.Port)) }

// Start runs the server.
func (r Redis) Start(ctx context.Context) (*Process, error) {
	server, err := RedisServer()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.Dir, 0o700); err != nil {
		return nil, err
	}
	q, err := queue.Open(r.URL())
	if err != nil {
		return nil, err
	}
	defer q.Close()
	// The configuration goes in on stdin, which keeps the password out of process listings.
	command := exec.Command(server, "-") //nolint:noctx // Process.Stop ends it.
	command.Dir = r.Dir
	command.Stdin = strings.NewReader(fmt.Sprintf(
		"bind 127.0.0.1\nport %d\nrequirepass %s\nappendonly yes\nsave \"\"\nmaxmemory-policy noeviction\n%s\n",
		r.Port, r.Password, strings.Join(r.Options, "\n")))
	return launch(ctx, "Redis", r.Dir+".log", command, syscall.SIGTERM, q.Ping)
}

// RedisServer returns the path of Redis, or else of Valkey.
func RedisServer() (string, error) {
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no Redis server is installed; run `make setup`, or install the package redis-server")
}
