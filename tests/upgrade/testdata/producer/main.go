// Command producer is a user's program, written against the release's Go client. It is compiled with the
// release's source and with today's, so it must keep to the release's names.
//
// It runs a job of each kind, labelled run=NAME, and exits with 1 at the first wrong result.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/job"
)

func main() {
	log.SetFlags(log.Lshortfile)
	ctx, name := context.Background(), os.Args[1]
	labels := map[string]string{"run": name}
	c := must(client.Open(ctx, client.Config{
		DatabaseURL: os.Getenv("SANDTRAIL_DATABASE_URL"), RedisURL: os.Getenv("SANDTRAIL_REDIS_URL"),
		APIURL: os.Getenv("SANDTRAIL_API_URL"), APIKey: os.Getenv("SANDTRAIL_API_KEY"),
	}))
	defer c.Close()
	run := func(j job.Job) job.Result {
		j.Labels = labels
		return must(c.Run(ctx, j))
	}

	// A keyed job, and the errors that a caller tests for.
	keyed := job.Job{Cmd: "cat; echo $A >&2; exit 3", Stdin: name, Env: map[string]string{"A": "é"}, Key: name}
	r := run(keyed)
	equal(r, []any{r.Status, r.ExitCode, r.Stdout, r.Stderr}, job.Failed, new(3), name, "é\n")
	equal("the key's job", []any{run(keyed).ID, must(c.Find(ctx, job.Filter{Key: name}))}, r.ID, []job.ID{r.ID})
	_, err := c.Submit(ctx, job.Job{Cmd: "other", Key: name})
	equal(err, []any{errors.Is(err, client.ErrKeyTaken)}, true)
	_, err = c.Result(ctx, job.NewID())
	equal(err, []any{errors.Is(err, client.ErrNotFound)}, true)

	// Files in and out.
	large := strings.Repeat(name+"\xff", 2<<20/len(name))
	r = run(job.Job{Cmd: "cp in/large large; cp in/text text", Files: map[string]string{"in/large": large, "in/text": name}, Outputs: []string{"large", "text"}})
	equal(r.Outcome, []any{r.Status, r.Files["text"], string(r.FilesBase64["large"]) == large}, job.Succeeded, name, true)

	// A batch, whose graded jobs share their tests.
	batch := must(c.SubmitBatch(ctx, []job.Job{
		{Runtime: "bash", Code: "cat", Tests: []job.Test{{Stdin: name, Expected: name}, {Stdin: "1", Expected: "1"}}, Labels: labels},
		{Runtime: "bash", Code: "echo 1", SameTests: true, Labels: labels},
		{Cmd: "echo third", Labels: labels},
	}))
	var results []job.Result
	for r, err := range c.WaitBatch(ctx, batch) {
		results = append(results, must(r, err))
	}
	equal(results, []any{results[0].Verdict, results[0].Score, results[1].Verdict, results[1].Score, results[2].Stdout, results[2].Batch},
		job.Accepted, new(2.0), job.WrongAnswer, new(1.0), "third\n", batch.ID)

	// A secret reaches the program, and is masked in its output.
	r = run(job.Job{Cmd: "echo $S ${S^^}", Secrets: map[string]string{"S": "sealed-value"}})
	equal(r, []any{r.Stdout}, "*** SEALED-VALUE\n")

	// A job is followed while it runs, and then cancelled.
	id := must(c.Submit(ctx, job.Job{Cmd: "echo up; sleep 600", Labels: labels}))
	var followed string
	for event, err := range c.Follow(ctx, id, 0) {
		if followed += string(must(event, err).Data); event.Seq == 1 {
			equal("the cancelled jobs", []any{must(c.Cancel(ctx, job.Filter{IDs: []job.ID{id}}))}, []job.ID{id})
		}
	}
	r = must(c.Wait(ctx, id))
	equal(r, []any{r.Status, followed}, job.Cancelled, "up\n")

	// A workspace keeps its files until it is closed.
	run(job.Job{Cmd: "echo kept > file", Workspace: name})
	r = run(job.Job{Cmd: "cat file", Workspace: name})
	isOpen := func() bool {
		return slices.ContainsFunc(must(c.Workspaces(ctx)), func(w job.Workspace) bool { return w.Name == name && w.State == job.WorkspaceOpen })
	}
	equal(r, []any{r.Stdout, isOpen(), c.CloseWorkspace(ctx, name), isOpen()}, "kept\n", true, nil, false)
}

func must[T any](value T, err error) T {
	if err != nil {
		_ = log.Output(2, err.Error())
		os.Exit(1)
	}
	return value
}

func equal(subject any, got []any, want ...any) {
	if !reflect.DeepEqual(got, want) {
		_ = log.Output(2, fmt.Sprintf("got %v, want %v, in %+v", got, want, subject))
		os.Exit(1)
	}
}
