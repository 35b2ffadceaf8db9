package e2b

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/store"
)

const (
	defaultTimeout = 5 * time.Minute
	maxTimeout     = 30 * 24 * time.Hour
	expiryInterval = 500 * time.Millisecond
	// expiryLease is how long one replica has to pause or close a sandbox, before another tries.
	expiryLease       = time.Minute
	maxExpiringAtOnce = 32
)

// seconds is a time-out in a request.
type seconds int64

func (s *seconds) or(standard time.Duration) (time.Duration, error) {
	if s == nil {
		return standard, nil
	} else if most := seconds(maxTimeout / time.Second); *s < 0 || *s > most {
		return 0, invalid("timeout must be from 0 to %d seconds", most)
	}
	return time.Duration(*s) * time.Second, nil
}

func notFound(id string) error {
	return refuse(http.StatusNotFound, "the sandbox %.100q was not found", id)
}

// shownState is the state that a client sees, or "" if the sandbox is not yet or no longer there for it.
func shownState(sandbox store.Sandbox) store.SandboxState {
	switch {
	case sandbox.State == store.SandboxExpiring && sandbox.Settings.AutoPause:
		return store.SandboxPaused
	case sandbox.State == store.SandboxExpiring || sandbox.State == store.SandboxCreating:
		return ""
	}
	return sandbox.State
}

// withSandbox looks up the sandbox that a route's path names. Another tenant's is not found.
func withSandbox(serve handler) handler {
	return func(ctx context.Context, c *call) (err error) {
		id := c.request.PathValue("id")
		if c.sandbox, err = c.server.Store.Sandbox(ctx, id); err != nil && !errors.Is(err, store.ErrNoSandbox) {
			return err
		} else if c.sandbox.Tenant != c.by.Tenant || shownState(c.sandbox) == "" {
			return notFound(id)
		}
		return c.LongRunning(ctx, func(ctx context.Context) error { return serve(ctx, c) })
	}
}

func kill(ctx context.Context, c *call) error {
	return c.noContent(c.server.close(ctx, c.by, c.sandbox.ID))
}

func (s *Server) close(ctx context.Context, by store.Origin, id string) error {
	err := client.Confined(s.Store, s.Queue, by.Tenant, by.Actor).CloseWorkspace(ctx, id)
	if errors.Is(err, client.ErrNoWorkspace) {
		return s.Store.RemoveSandbox(ctx, by.Tenant, id)
	}
	return err
}

func setTimeout(ctx context.Context, c *call) error {
	r, err := readBody[struct {
		Timeout seconds `json:"timeout"`
	}](c)
	if err != nil {
		return err
	}
	change := store.SandboxChange{From: store.SandboxRunning, To: store.SandboxRunning}
	if change.Timeout, err = r.Timeout.or(0); err != nil {
		return err
	}
	changed, err := c.server.Store.ChangeSandbox(ctx, c.by, c.sandbox.ID, change)
	if err == nil && !changed {
		err = refuse(http.StatusNotFound, "the sandbox %s is not running", c.sandbox.ID)
	}
	return c.noContent(err)
}

func reconnect(ctx context.Context, c *call) error {
	r, err := readBody[struct {
		Timeout *seconds `json:"timeout"`
		// Memory is false if the processes need not come back. They never do.
		Memory bool `json:"memory"`
	}](c)
	if err != nil {
		return err
	} else if r.Memory {
		return unsupported("memory", "a pause keeps only the files")
	}
	timeout, err := r.Timeout.or(defaultTimeout)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if err := c.server.resume(ctx, c.by, c.sandbox, timeout); errors.Is(err, store.ErrNoSandbox) {
		return notFound(c.sandbox.ID)
	} else if err != nil {
		return err
	} else if c.sandbox.State != store.SandboxRunning {
		status = http.StatusCreated
		if _, err := c.usage(ctx); err != nil { // A call returns once the workspace has resumed.
			return err
		}
	}
	granted, err := c.grant(ctx, c.sandbox.ID, c.sandbox.Settings.Template)
	if err != nil {
		return err
	}
	return respond(c, status, granted)
}

// resume has a sandbox run for at least a time-out. Its workspace resumes at its next use.
func (s *Server) resume(ctx context.Context, by store.Origin, sandbox store.Sandbox, timeout time.Duration) (err error) {
	for changed := false; shownState(sandbox) != ""; {
		if sandbox.State != store.SandboxExpiring {
			changed, err = s.Store.ChangeSandbox(ctx, by, sandbox.ID, store.SandboxChange{From: sandbox.State, To: store.SandboxRunning, Timeout: timeout, Extend: true})
		} else {
			err = sleep(ctx, pollInterval)
		}
		if changed || err != nil {
			return err
		} else if sandbox, err = s.Store.Sandbox(ctx, sandbox.ID); err != nil {
			return err
		}
	}
	return store.ErrNoSandbox
}

// Wake fails unless a sandbox is running, or resumes by itself when it is used.
func (s *Server) Wake(ctx context.Context, sandbox store.Sandbox, actor string) error {
	if sandbox.State == store.SandboxRunning {
		return nil
	} else if !sandbox.Settings.AutoResume {
		return errGone
	}
	err := s.resume(ctx, store.Origin{Tenant: sandbox.Tenant, Actor: actor}, sandbox, max(sandbox.Settings.Timeout, defaultTimeout))
	if errors.Is(err, store.ErrNoSandbox) {
		return errGone
	}
	return err
}

func pause(ctx context.Context, c *call) error {
	r, err := readBody[struct {
		Memory bool `json:"memory"`
	}](c)
	if err != nil {
		return err
	} else if err := c.checkMemory(ctx, r.Memory); err != nil {
		return err
	}
	// It takes no more commands from here on, since one would resume the workspace.
	changed, err := c.server.Store.ChangeSandbox(ctx, c.by, c.sandbox.ID, store.SandboxChange{From: store.SandboxRunning, To: store.SandboxPaused})
	if err != nil {
		return err
	} else if !changed {
		return refuse(http.StatusConflict, "the sandbox is paused already")
	}
	if err = c.workspace().Pause(ctx); err != nil && ctx.Err() == nil {
		cleanUp(ctx, func(ctx context.Context) error {
			return c.server.resume(ctx, c.by, c.sandbox, time.Until(c.sandbox.EndAt))
		})
	}
	return c.noContent(err)
}

// checkMemory refuses to keep a sandbox's memory, unless no process would lose any.
func (c *call) checkMemory(ctx context.Context, keep bool) error {
	if !keep || c.sandbox.State != store.SandboxRunning {
		return nil
	}
	usage, err := c.usage(ctx)
	if err == nil && usage.Processes > 0 {
		return unsupported("keeping memory", "the sandbox's processes would be lost; end them, or ask for the files only, with the mode filesystem or keep_memory=False")
	}
	return err
}

func (c *call) usage(ctx context.Context) (wscall.Usage, error) {
	reply, err := c.ask(ctx, wscall.Request{Op: wscall.Measure})
	if reply.Usage == nil {
		return wscall.Usage{}, err
	}
	return *reply.Usage, err
}

// Expire pauses or closes the sandboxes that pass their end, until ctx ends.
func (s *Server) Expire(ctx context.Context) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	for busy := make(chan struct{}, maxExpiringAtOnce); sleep(ctx, expiryInterval) == nil; {
		ids, _ := s.Store.TakeExpiredSandboxes(ctx, expiryLease, cap(busy)-len(busy)) // The API reports an outage elsewhere.
		for _, id := range ids {
			busy <- struct{}{}
			tasks.Go(func() {
				defer func() { <-busy }()
				if err := s.expire(ctx, id); err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrNoSandbox) {
					s.Logger.Warn("a sandbox has passed its end, and will be tried again", "sandbox", id, "error", err)
				}
			})
		}
	}
}

func (s *Server) expire(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, expiryLease)
	defer cancel()
	sandbox, err := s.Store.Sandbox(ctx, id)
	by := store.Origin{Tenant: sandbox.Tenant, Actor: "the sandbox's time-out"}
	if err != nil || sandbox.State == store.SandboxRunning || sandbox.State == store.SandboxPaused {
		return err
	} else if shownState(sandbox) == "" {
		return s.close(ctx, by, id)
	}
	if err = client.Confined(s.Store, s.Queue, by.Tenant, by.Actor).Workspace(id).Pause(ctx); err == nil {
		_, err = s.Store.ChangeSandbox(ctx, by, id, store.SandboxChange{From: store.SandboxExpiring, To: store.SandboxPaused})
	}
	return err
}
