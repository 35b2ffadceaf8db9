package mcp

import (
	"context"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

type startRequest struct {
	Workspace string            `json:"workspace"`
	Cmd       string            `json:"cmd" jsonschema:"a bash command"`
	Workdir   string            `json:"workdir,omitempty" jsonschema:"the working folder, under /sandbox"`
	Env       map[string]string `json:"env,omitempty"`
}

func (t tools) startProcess(ctx context.Context, in startRequest) (byID, error) {
	id, err := t.client.Submit(ctx, job.Job{Cmd: in.Cmd, Workspace: in.Workspace, Workdir: in.Workdir, Env: in.Env, Process: true, Labels: labels()})
	return byID{id.String()}, err
}

type outputRequest struct {
	ID    string `json:"id" jsonschema:"the process's id"`
	After uint   `json:"after,omitempty" jsonschema:"the next of the answer before, to get only what is new"`
	Wait  bool   `json:"wait,omitempty" jsonschema:"wait up to 50 seconds for new output, or for its end"`
}

type processOutput struct {
	Status    job.Status `json:"status"`
	ExitCode  *int       `json:"exit_code,omitempty"`
	Message   string     `json:"message,omitempty"`
	Output    string     `json:"output" jsonschema:"both streams"`
	Truncated bool       `json:"truncated,omitempty" jsonschema:"its middle is left out"`
	Next      int64      `json:"next"`
}

func (o processOutput) status() job.Status { return o.Status }

func isOutput(event job.Event) bool { return event.Stream == job.Stdout || event.Stream == job.Stderr }

func (t tools) processOutput(ctx context.Context, in outputRequest) (processOutput, error) {
	id, err := job.ParseID(in.ID)
	if err != nil {
		return processOutput{}, err
	} else if in.Wait {
		t.awaitOutput(ctx, id, int64(in.After), waitTimeout)
	}
	// The status is read first, so that a process which shows as ended has no more output.
	result, err := t.client.Result(ctx, id)
	if err != nil {
		return processOutput{}, err
	}
	var kept []byte
	next := int64(in.After)
	for event, err := range t.client.Events(ctx, id, next) {
		if err != nil {
			return processOutput{}, err
		} else if next = event.Seq; isOutput(event) {
			kept = append(kept, event.Data...)
		}
		if len(kept) > 2*t.budget { // No more of the middle would be shown.
			kept = append(kept[:t.budget], kept[len(kept)-t.budget:]...)
		}
	}
	text := strings.ToValidUTF8(string(kept), "\uFFFD")
	return fitToBudget(t.budget, func(budget int) processOutput {
		return processOutput{result.Status, result.ExitCode, shorten(result.Message, maxLineLength), shorten(text, budget), len(text) > budget, next}
	}), nil
}

func (t tools) awaitOutput(ctx context.Context, id job.ID, after int64, limit time.Duration) {
	ctx, stop := context.WithTimeout(ctx, limit)
	defer stop()
	for event := range t.client.Follow(ctx, id, after) { // The next read reports any error.
		if isOutput(event) {
			return
		}
	}
}

type inputRequest struct {
	ID     string `json:"id" jsonschema:"the process's id"`
	Text   string `json:"text,omitempty" jsonschema:"for its standard input; end a line with a newline"`
	Close  bool   `json:"close,omitempty" jsonschema:"end its input"`
	Signal string `json:"signal,omitempty" jsonschema:"such as SIGINT"`
}

func (t tools) sendInput(ctx context.Context, in inputRequest) (done, error) {
	ctx, stop := context.WithTimeout(ctx, waitTimeout)
	defer stop()
	id, err := job.ParseID(in.ID)
	if err != nil {
		return done{}, err
	}
	process, err := t.client.Attach(ctx, id)
	if err != nil {
		return done{}, err
	}
	defer process.Close()
	return done{true}, process.Send(ctx, job.Input{Data: []byte(in.Text), Close: in.Close, Signal: in.Signal})
}

type processList struct {
	Processes []processEntry `json:"processes"`
	Truncated bool           `json:"truncated,omitempty"`
}

type processEntry struct {
	ID      string     `json:"id"`
	Status  job.Status `json:"status"`
	Command string     `json:"command" jsonschema:"its start"`
}

func (t tools) listProcesses(ctx context.Context, in inWorkspace) (processList, error) {
	jobs, err := t.client.Workspace(in.Workspace).Jobs(ctx)
	list := processList{[]processEntry{}, len(jobs) > maxListed}
	for _, j := range jobs[:min(len(jobs), maxListed)] {
		list.Processes = append(list.Processes, processEntry{j.ID.String(), j.Status, j.Source})
	}
	return list, err
}
