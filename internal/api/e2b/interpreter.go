package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

const (
	defaultContext = "default"
	maxContexts    = 64
	language       = "python"
)

// codeContext is an interpreter, which starts with its first cell.
type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Cwd      string `json:"cwd"`
}

func (c *call) checkLanguage(asked string) error {
	if len(c.server.Runtimes[c.sandbox.Runtime].Cell) == 0 {
		return unsupported("cells in the template "+c.sandbox.Settings.Template, "use code-interpreter-v1 or python-data")
	} else if asked != "" && !strings.EqualFold(asked, language) {
		return unsupported("cells in the language "+strconv.Quote(asked), "they are in Python; use a command for others")
	}
	return nil
}

// cellIn returns a job for a cell in a context, without its code.
func (c *call) cellIn(id string) (job.Job, error) {
	folder, exists := c.sandbox.Contexts[id]
	if !exists && id != defaultContext {
		return job.Job{}, refuse(http.StatusNotFound, "there is no context %.100q", id)
	}
	return job.Job{
		Runtime: c.sandbox.Runtime, Workspace: c.sandbox.ID, Cell: &job.Cell{Context: id}, Process: true, CloseStdin: true,
		Workdir: cmp.Or(folder, home), Env: c.sandbox.Settings.Env,
	}, c.checkLanguage("")
}

func listContexts(_ context.Context, c *call) error {
	if err := c.checkLanguage(""); err != nil {
		return err
	}
	all := []codeContext{{defaultContext, language, home}}
	for _, id := range slices.Sorted(maps.Keys(c.sandbox.Contexts)) {
		all = append(all, codeContext{id, language, c.sandbox.Contexts[id]})
	}
	return respond(c, http.StatusOK, all)
}

func createContext(ctx context.Context, c *call) error {
	r, err := readBody[struct {
		Language string `json:"language"`
		Cwd      string `json:"cwd"`
	}](c)
	made := codeContext{job.NewID().String(), language, absolute(r.Cwd)}
	if err := cmp.Or(err, c.checkLanguage(r.Language)); err != nil {
		return err
	} else if err := c.checkFolder(ctx, made.Cwd); err != nil {
		return err
	}
	if added, err := c.server.Store.SetSandboxContext(ctx, c.by.Tenant, c.sandbox.ID, made.ID, made.Cwd, maxContexts); err != nil || !added {
		return cmp.Or(err, invalid("the sandbox has %d contexts, which is the most that it may; remove one", maxContexts))
	}
	return respond(c, http.StatusOK, made)
}

// checkFolder fails unless a cell could start in a folder. It runs a process there, since file calls reach only some folders.
func (c *call) checkFolder(ctx context.Context, folder string) error {
	if folder == home {
		return nil
	}
	return c.LongRunning(ctx, func(ctx context.Context) error {
		result, err := c.Client().Run(ctx, job.Job{Cmd: ":", Workspace: c.sandbox.ID, Process: true, CloseStdin: true, Workdir: folder})
		if err == nil && result.Status != job.Succeeded {
			err = invalid("the context could not be created: %s", result.Message)
		}
		return err
	})
}

func restartContext(ctx context.Context, c *call) error { return c.noContent(c.stopInterpreter(ctx)) }

func removeContext(ctx context.Context, c *call) error {
	err := c.stopInterpreter(ctx)
	if err == nil {
		_, err = c.server.Store.SetSandboxContext(ctx, c.by.Tenant, c.sandbox.ID, c.request.PathValue("id"), "", maxContexts)
	}
	return c.noContent(err)
}

func (c *call) stopInterpreter(ctx context.Context) error {
	j, err := c.cellIn(c.request.PathValue("id"))
	if err != nil {
		return err
	}
	j.Cell.Restart, j.Workdir = true, home
	return c.LongRunning(ctx, func(ctx context.Context) error {
		result, err := c.Client().Run(ctx, j)
		if err == nil && result.Status != job.Succeeded {
			err = refuse(http.StatusConflict, "the context could not be stopped: %s", result.Message)
		}
		return err
	})
}

// execute runs a cell, and interrupts it if the client goes.
func execute(ctx context.Context, c *call) error {
	r, err := readBody[struct {
		Code      string            `json:"code"`
		ContextID string            `json:"context_id"`
		Language  string            `json:"language"`
		EnvVars   map[string]string `json:"env_vars"`
	}](c)
	j, contextErr := c.cellIn(cmp.Or(r.ContextID, defaultContext))
	if err := cmp.Or(err, contextErr, c.checkLanguage(r.Language)); err != nil {
		return err
	}
	j.Code, j.Env = r.Code, merge(j.Env, r.EnvVars)
	return c.LongRunning(ctx, func(ctx context.Context) error {
		id, err := c.Client().Submit(ctx, j)
		if err != nil {
			return err
		}
		c.Header().Set("Content-Type", "application/x-ndjson")
		c.Header().Set("X-Accel-Buffering", "no")
		c.WriteHeader(http.StatusOK)
		c.Flush()
		out := newCellWriter(json.NewEncoder(c), c)
		result, err := c.followJob(ctx, id, 0, out.output)
		if err != nil {
			workspacefs.CancelDetached(ctx, c.Client(), id)
			return err
		}
		return out.finish(result)
	})
}
