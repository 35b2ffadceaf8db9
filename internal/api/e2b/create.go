package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	// creationTimeout bounds the wait for a worker. A sandbox that its replica has not finished by then is closed.
	creationTimeout = 10 * time.Minute
	// defaultProcesses leaves room for the compilers and servers that agents run.
	defaultProcesses = 512
)

// templateRuntimes has the runtimes of E2B's own templates. An operator's runtime with the template's name wins.
var templateRuntimes = map[string]string{"base": "python", "code-interpreter-v1": "python-data"}

type createRequest struct {
	TemplateID string   `json:"templateID"`
	Timeout    *seconds `json:"timeout"`
	CPUCount   uint16   `json:"cpuCount"`
	MemoryMB   uint32   `json:"memoryMB"`
	AutoPause  bool     `json:"autoPause"`
	// AutoPauseMemory cannot be refused, since some clients always send it. No pause keeps memory.
	AutoPauseMemory bool `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	// Secure asks for tokens, which every sandbox has.
	Secure   bool              `json:"secure"`
	Internet *bool             `json:"allow_internet_access"`
	Network  networkConfig     `json:"network"`
	Metadata map[string]string `json:"metadata"`
	EnvVars  map[string]string `json:"envVars"`
	// These are refused, unless they are empty.
	MCP          json.RawMessage `json:"mcp"`
	VolumeMounts json.RawMessage `json:"volumeMounts"`
}

// connection is what a client needs in order to use a sandbox.
type connection struct {
	SandboxID          string `json:"sandboxID"`
	TemplateID         string `json:"templateID"`
	ClientID           string `json:"clientID"`
	EnvdVersion        string `json:"envdVersion"`
	Domain             string `json:"domain"`
	EnvdAccessToken    string `json:"envdAccessToken,omitempty"`
	TrafficAccessToken string `json:"trafficAccessToken,omitempty"`
}

func (s *Server) connectionTo(id, template string) connection {
	return connection{SandboxID: id, TemplateID: template, ClientID: "sandtrail", EnvdVersion: envdVersion, Domain: s.Domain}
}

// grant returns a connection with the tokens of the call's key.
func (c *call) grant(ctx context.Context, id, template string) (granted connection, err error) {
	_, digest := c.Key()
	granted = c.server.connectionTo(id, template)
	granted.EnvdAccessToken, granted.TrafficAccessToken, err = c.server.Store.SandboxTokens(ctx, c.by.Tenant, id, digest)
	if errors.Is(err, store.ErrNoSandbox) {
		err = notFound(id)
	}
	return granted, err
}

func create(ctx context.Context, c *call) error {
	r, err := readBody[createRequest](c)
	switch {
	case err != nil:
		return err
	case isGiven(r.MCP):
		return unsupported("mcp", "start the MCP server with a command")
	case isGiven(r.VolumeMounts):
		return unsupported("volumeMounts", "keep files in a snapshot")
	}
	settings := store.SandboxSettings{
		Template: cmp.Or(r.TemplateID, "base"), Metadata: r.Metadata, AutoPause: r.AutoPause, AutoResume: r.AutoResume.Enabled, Internet: r.Internet,
	}
	if settings.Timeout, err = r.Timeout.or(defaultTimeout); err != nil {
		return err
	}
	settings.Network, _ = json.Marshal(r.Network) // It was decoded.
	spec, inherited, err := c.resolveTemplate(ctx, settings.Template)
	if err != nil {
		return err
	}
	spec.Limits.CPUs, spec.Limits.Memory = float64(r.CPUCount), job.Size(r.MemoryMB)*job.MiB
	settings.Env = merge(inherited, r.EnvVars)
	var created connection
	if err := c.LongRunning(ctx, func(ctx context.Context) (err error) {
		created, err = c.open(ctx, spec, settings, c.request.Header.Get("Idempotency-Key"))
		return err
	}); err != nil {
		return err
	}
	return respond(c, http.StatusCreated, created)
}

func merge(base, over map[string]string) map[string]string {
	merged := make(map[string]string, len(base)+len(over))
	maps.Copy(merged, base)
	maps.Copy(merged, over)
	return merged
}

// resolveTemplate takes a template for a runtime, a snapshot or else an image. env is a snapshot's.
func (c *call) resolveTemplate(ctx context.Context, template string) (spec job.WorkspaceSpec, env map[string]string, err error) {
	processes := min(defaultProcesses, c.server.Ceilings.Processes)
	for _, name := range []string{template, templateRuntimes[template]} {
		if _, defined := c.server.Runtimes[name]; defined {
			return job.WorkspaceSpec{Runtime: name, Limits: job.Limits{Processes: processes}}, nil, nil
		}
	}
	if snapshot, err := c.findSnapshot(ctx, template); err != nil || !snapshot.ID.IsZero() {
		return job.WorkspaceSpec{From: snapshot.ID}, snapshot.Env, err
	}
	return job.WorkspaceSpec{Image: template, Limits: job.Limits{Processes: processes}}, nil, nil
}

// open makes a sandbox, or with an idempotency key that one has already, waits for that one.
func (c *call) open(ctx context.Context, spec job.WorkspaceSpec, settings store.SandboxSettings, key string) (_ connection, err error) {
	if spec.Network, err = networkOf(store.Sandbox{Settings: settings}).translate(settings.Internet); err != nil {
		return connection{}, err
	}
	spec.Name, spec.User, spec.Labels = idPrefix+strings.ToLower(rand.Text()), userName, merge(settings.Metadata, map[string]string{"via": "e2b"})
	if err := (job.Job{Cmd: ":", Env: settings.Env, Labels: spec.Labels, Key: key}).Validate(); err != nil {
		return connection{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, creationTimeout)
	defer cancel()
	id, err := c.server.Store.AddSandbox(ctx, c.by.Tenant, spec.Name, key, settings, creationTimeout+cleanUpTimeout)
	if err != nil {
		return connection{}, err
	} else if id != spec.Name {
		return c.awaitCreation(ctx, id)
	}
	defer func() {
		if err != nil {
			cleanUp(ctx, func(ctx context.Context) error { return c.server.close(ctx, c.by, id) })
		}
	}()
	result, err := c.Client().CreateWorkspace(ctx, spec)
	switch {
	case errors.Is(err, client.ErrNoSnapshot):
		return connection{}, refuse(http.StatusNotFound, "the template %.100q was not found: %v", settings.Template, err)
	case err != nil:
		return connection{}, err
	case result.Status != job.Succeeded:
		return connection{}, explainCreation(spec, result)
	}
	change := store.SandboxChange{From: store.SandboxCreating, To: store.SandboxRunning, Timeout: settings.Timeout}
	if _, err := c.server.Store.ChangeSandbox(ctx, c.by, id, change); err != nil {
		return connection{}, err
	}
	return c.grant(ctx, id, settings.Template)
}

func explainCreation(spec job.WorkspaceSpec, result job.Result) error {
	if result.Status == job.Error {
		return refuse(http.StatusInternalServerError, "the sandbox could not be created: %s", result.Message)
	} else if spec.Image != "" {
		return invalid("the template %q is no runtime or snapshot, and as an image it cannot be used: %s", spec.Image, result.Message)
	}
	return invalid("the sandbox could not be created: %s", result.Message)
}

func (c *call) awaitCreation(ctx context.Context, id string) (connection, error) {
	for {
		switch sandbox, err := c.server.Store.Sandbox(ctx, id); {
		case errors.Is(err, store.ErrNoSandbox):
			return connection{}, refuse(http.StatusServiceUnavailable, "the earlier request with this idempotency key has failed; send it again")
		case err != nil:
			return connection{}, err
		case sandbox.State != store.SandboxCreating:
			return c.grant(ctx, id, sandbox.Settings.Template)
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return connection{}, err
		}
	}
}
