// Package devstack runs a private Postgres and Redis as child processes, with their data in one folder.
package devstack

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

const stateVersion = 1

// state is saved in the stack's folder. It includes the ports, so that the URLs usually stay the same across restarts.
type state struct {
	Version          int    `json:"v"`
	PostgresPort     int    `json:"postgres_port"`
	PostgresPassword string `json:"postgres_password"`
	RedisPort        int    `json:"redis_port"`
	RedisPassword    string `json:"redis_password"`
}

// Stack is a running Postgres and Redis.
type Stack struct {
	Dir                   string
	DatabaseURL, RedisURL string
	Postgres, Redis       *Process
	lock                  *os.File
}

// Start opens the stack in dir, making it if there is none.
func Start(ctx context.Context, dir string) (_ *Stack, err error) {
	s := new(Stack)
	defer func() {
		if err != nil {
			s.Stop()
		}
	}()
	if s.Dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if err := s.acquire(); err != nil {
		return nil, err
	}
	remembered, err := loadState(s.Dir)
	if err != nil {
		return nil, err
	}
	postgres := Postgres{Dir: filepath.Join(s.Dir, "postgres"), Port: remembered.PostgresPort, Password: remembered.PostgresPassword}
	if s.Postgres, err = postgres.Start(ctx); err != nil {
		return nil, err
	}
	redis := Redis{Dir: filepath.Join(s.Dir, "redis"), Port: remembered.RedisPort, Password: remembered.RedisPassword}
	if s.Redis, err = redis.Start(ctx); err != nil {
		return nil, err
	}
	s.DatabaseURL, s.RedisURL = postgres.URL("postgres"), redis.URL()
	return s, nil
}

// EnvFile tells other commands how to reach the stack. It exists only while the stack is ready.
func (s *Stack) EnvFile() string { return filepath.Join(s.Dir, "env") }

func (s *Stack) acquire() error {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return err
	}
	// The env file may be replaced only in a folder that already holds a stack; elsewhere it is the user's own file.
	if _, err := os.Stat(filepath.Join(s.Dir, stateFile)); err != nil {
		if _, err := os.Lstat(s.EnvFile()); err == nil {
			return fmt.Errorf("%s exists and is not Sandtrail's; choose another --dir", s.EnvFile())
		}
	}
	lock, err := os.Open(s.Dir)
	if err != nil {
		return err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = lock.Close()
		return fmt.Errorf("another `worker dev` is using %s; stop it or choose another --dir", s.Dir)
	}
	s.lock = lock
	_ = os.Remove(s.EnvFile())
	return nil
}

const stateFile = "stack.json"

func loadState(dir string) (state, error) {
	path := filepath.Join(dir, stateFile)
	s := state{Version: stateVersion, PostgresPassword: rand.Text(), RedisPassword: rand.Text()}
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &s)
	} else if _, data := os.Stat(filepath.Join(dir, "postgres", "PG_VERSION")); errors.Is(err, fs.ErrNotExist) && data != nil {
		err = nil
	}
	if err != nil {
		return s, fmt.Errorf("read %s, which holds the stack's passwords: %w", path, err)
	}
	if s.Version > stateVersion {
		return s, fmt.Errorf("%s was made by a newer Sandtrail", dir)
	}
	for _, port := range []*int{&s.PostgresPort, &s.RedisPort} {
		if *port, err = FreePort(*port); err != nil {
			return s, err
		}
	}
	if text, err = json.Marshal(s); err != nil {
		return s, err
	}
	return s, renameio.WriteFile(path, text, 0o600)
}

// Stop shuts both servers down and keeps their data.
func (s *Stack) Stop() {
	if s.lock == nil {
		return
	}
	_ = os.Remove(s.EnvFile())
	for _, server := range []*Process{s.Redis, s.Postgres} {
		if server != nil {
			server.Stop()
		}
	}
	_ = s.lock.Close()
}
