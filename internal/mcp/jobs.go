package mcp

import (
	"context"
	"encoding/json"
	"time"

	"github.com/sandtrail/sandtrail/internal/workspacefs"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// waitTimeout is below the one minute after which MCP clients commonly abandon a call.
	waitTimeout   = 50 * time.Second
	cancelTimeout = 5 * time.Second
)

// request is the part of a job that a model may set. It has no secrets, since all of it is in the model's context.
type request struct {
	Runtime     string            `json:"runtime,omitempty" jsonschema:"python, node, bash, bun, deno, c, cpp, java, or one of the operator's; required with code"`
	Code        *string           `json:"code,omitempty" jsonschema:"the program's source; give this or cmd"`
	Cmd         string            `json:"cmd,omitempty" jsonschema:"a bash command, run in the runtime's image"`
	Args        []string          `json:"args,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	Stdin       string            `json:"stdin,omitempty"`
	Files       map[string]string `json:"files,omitempty" jsonschema:"contents by path under /sandbox"`
	Workdir     string            `json:"workdir,omitempty" jsonschema:"the working folder, under /sandbox; it is made if missing"`
	Outputs     []string          `json:"outputs,omitempty" jsonschema:"globs of the files to bring back; images come back as images"`
	Packages    []string          `json:"packages,omitempty" jsonschema:"for the runtime's installer"`
	Workspace   string            `json:"workspace,omitempty" jsonschema:"a name under which files and background processes last between jobs"`
	Network     *network          `json:"network,omitempty" jsonschema:"only within what the operator allows"`
	Credentials []string          `json:"credentials,omitempty" jsonschema:"names of the operator's credentials"`
	Limits      *limits           `json:"limits,omitempty"`
}

type network struct {
	Mode  string   `json:"mode" jsonschema:"none or filtered"`
	Allow []string `json:"allow,omitempty" jsonschema:"host names, *.suffix or *"`
}

type limits struct {
	Wall   string `json:"wall,omitempty" jsonschema:"a time with a unit; by default 30s"`
	Memory string `json:"memory,omitempty" jsonschema:"a size with a unit; by default 512MiB"`
}

type byID struct {
	ID string `json:"id" jsonschema:"the job's id"`
}

type resultRequest struct {
	ID   string `json:"id" jsonschema:"the job's id"`
	Wait bool   `json:"wait,omitempty" jsonschema:"wait up to 50 seconds for its end"`
}

// job passes the request through the job's own parser, whose errors name the field.
func (in request) job() (j job.Job, err error) {
	encoded, err := json.Marshal(in)
	if err == nil {
		err = j.UnmarshalJSON(encoded)
	}
	j.Labels = labels()
	return j, err
}

func (t tools) submit(ctx context.Context, in request) (byID, error) {
	j, err := in.job()
	if err != nil {
		return byID{}, err
	}
	id, err := t.client.Submit(ctx, j)
	return byID{id.String()}, err
}

func (t tools) run(ctx context.Context, in request) (outcome, error) {
	j, err := in.job()
	if err != nil {
		return outcome{}, err
	}
	return t.runJob(ctx, j)
}

// runJob cancels the job if the call is cancelled.
func (t tools) runJob(ctx context.Context, j job.Job) (outcome, error) {
	id, err := t.client.Submit(ctx, j)
	if err != nil {
		return outcome{}, err
	}
	result, err := t.waitForResult(ctx, id, waitTimeout)
	if ctx.Err() != nil {
		workspacefs.CancelDetached(ctx, t.client, id)
	}
	return result, err
}

func (t tools) waitForResult(ctx context.Context, id job.ID, limit time.Duration) (outcome, error) {
	waiting, stop := context.WithTimeout(ctx, limit)
	defer stop()
	r, err := t.client.Wait(waiting, id)
	if err != nil && waiting.Err() != nil {
		r, err = t.client.Result(ctx, id)
	}
	return fitToBudget(t.budget, func(budget int) outcome { return truncateResult(r, budget) }), err
}

func (t tools) result(ctx context.Context, in resultRequest) (outcome, error) {
	id, err := job.ParseID(in.ID)
	if err != nil {
		return outcome{}, err
	} else if in.Wait {
		return t.waitForResult(ctx, id, waitTimeout)
	}
	return t.waitForResult(ctx, id, 0)
}

func (t tools) cancel(ctx context.Context, in byID) (outcome, error) {
	id, err := job.ParseID(in.ID)
	if err == nil {
		_, err = t.client.Cancel(ctx, job.Filter{IDs: []job.ID{id}})
	}
	if err != nil {
		return outcome{}, err
	}
	return t.waitForResult(ctx, id, cancelTimeout)
}

type cellRequest struct {
	Workspace string  `json:"workspace" jsonschema:"is opened with the runtime python-data if there is none"`
	Code      string  `json:"code" jsonschema:"Python, as in a notebook"`
	Context   string  `json:"context,omitempty" jsonschema:"names one of several interpreters"`
	Restart   bool    `json:"restart,omitempty" jsonschema:"start a new interpreter first, without the variables"`
	Workdir   string  `json:"workdir,omitempty" jsonschema:"the working folder, under /sandbox"`
	Limits    *limits `json:"limits,omitempty"`
}

func (t tools) runCell(ctx context.Context, in cellRequest) (outcome, error) {
	j, err := request{Runtime: "python-data", Code: &in.Code, Workspace: in.Workspace, Workdir: in.Workdir, Limits: in.Limits}.job()
	if err != nil {
		return outcome{}, err
	}
	j.Cell = &job.Cell{Context: in.Context, Restart: in.Restart}
	return t.runJob(ctx, j)
}
