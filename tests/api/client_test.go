package api_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// conform is the one suite that package client and enqueue pass in both ways of reaching a fleet.
func conform(t *testing.T, r *rig, overHTTP bool) {
	who := r.caller()
	c, shell := r.Tenant(who.tenant), r.With("SANDTRAIL_TENANT="+who.tenant)
	if overHTTP {
		c, shell = who.client(), r.With(who.variables()...)
	}
	conformResults(t, c)
	conformRefusals(t, c)
	conformFollowing(t, c, who.endless("echo one; echo two >&2"))
	conformCommands(t, shell)

	r.exec("SELECT sandtrail.set_tenant($1, NULL, 0)", who.tenant)
	_, err := c.Submit(t.Context(), job.Job{Cmd: ":"})
	equal(t, fmt.Sprint("a full queue: ", err), errors.Is(err, client.ErrQueueFull), true)
}

func conformResults(t *testing.T, c *client.Client) {
	ctx := patient(t)
	first, err := c.Run(ctx, job.Job{Cmd: "tee out; exit 3", Stdin: "\xff\x00", Outputs: []string{"out"}, Key: "k"})
	testenv.Must(t, err)
	equal(t, "the result", fmt.Sprintf("%s %d %q %q", first.Status, *first.ExitCode, first.StdoutBase64, first.FilesBase64["out"]), `failed 3 "\xff\x00" "\xff\x00"`)

	label := map[string]string{"a=b": "c&d é"}
	batch, err := c.SubmitBatch(ctx, []job.Job{
		{Cmd: "sleep 0.2; echo 0", Labels: label},
		{Cmd: "echo 1", Labels: label, Tests: []job.Test{{Expected: "1"}}},
		{Cmd: "echo 2", Labels: label, SameTests: true},
	})
	testenv.Must(t, err)
	var seen []string
	for result, err := range c.WaitBatch(ctx, batch) {
		testenv.Must(t, err)
		equal(t, "the order", result.ID, batch.Jobs[len(seen)])
		seen = append(seen, fmt.Sprint(result.Status, result.Verdict))
	}
	equal(t, "the batch", strings.Join(seen, ","), "succeeded,succeededAC,failedWA")

	for want, filter := range map[job.ID]job.Filter{
		first.ID:      {Key: "k"},
		batch.Jobs[1]: {Labels: label, After: batch.Jobs[0], Limit: 1},
		batch.Jobs[2]: {Batch: batch.ID, Statuses: []job.Status{job.Failed}},
	} {
		found, err := c.Find(ctx, filter)
		equal(t, "found", fmt.Sprint(found, err), fmt.Sprint([]job.ID{want}, nil))
	}
	cancelled, err := c.Cancel(ctx, job.Filter{IDs: []job.ID{}})
	equal(t, "cancelling an empty list", fmt.Sprint(cancelled, err), "[] <nil>")
}

func conformRefusals(t *testing.T, c *client.Client) {
	ctx, absent := patient(t), job.NewID()
	_, resultErr := c.Result(ctx, absent)
	_, waitErr := c.Wait(ctx, absent)
	var followErr error
	for _, followErr = range c.Follow(ctx, absent, 0) {
		continue
	}
	for _, err := range []error{resultErr, waitErr, followErr} {
		equal(t, "an absent job", fmt.Sprint(errors.Is(err, client.ErrNotFound), " ", err), "true no such job: "+absent.String())
	}
	equal(t, "an absent workspace", errors.Is(c.CloseWorkspace(ctx, "no/ne"), client.ErrNoWorkspace), true)

	good := job.Job{Cmd: ":", Labels: map[string]string{"refused": "yes"}}
	for field, bad := range map[string]job.Job{"labels.a": {Cmd: ":", Labels: map[string]string{"a": "\xff"}}, "same_tests": {Cmd: ":", SameTests: true}} {
		_, err := c.SubmitBatch(ctx, []job.Job{good, bad})
		wrong, isField := errors.AsType[*job.FieldError](err)
		if refused, ok := errors.AsType[*client.BatchError](err); !ok || !isField || refused.Position != 1 || wrong.Field != field {
			t.Errorf("%s: got %v", field, err)
		}
	}
	_, err := c.SubmitBatch(ctx, []job.Job{good, good, {Cmd: "another", Key: "k"}})
	if refused, ok := errors.AsType[*client.BatchError](err); !ok || refused.Position != 2 || !errors.Is(err, client.ErrKeyTaken) {
		t.Errorf("a taken key: got %v", err)
	}
	// Far more than a buffer is on its way when the source fails.
	broken, large := errors.New("the source failed"), job.Job{Cmd: ":", Stdin: strings.Repeat("x", 2<<20), Labels: good.Labels}
	_, err = c.SubmitSeq(ctx, func(yield func(job.Job, error) bool) {
		_ = yield(large, nil) && yield(good, nil) && yield(job.Job{}, broken)
	})
	equal(t, fmt.Sprint("a failed source: ", err), errors.Is(err, broken), true)
	_, err = c.SubmitBatch(ctx, []job.Job{good}, client.WithWebhook("ftp://example.test"))
	equal(t, "a bad webhook", fmt.Sprint(err), "webhook: must be a URL that starts with https:// or http://")
	found, err := c.Find(ctx, job.Filter{Labels: good.Labels})
	equal(t, "jobs of refused batches", fmt.Sprint(found, err), "[] <nil>")
}

func conformFollowing(t *testing.T, c *client.Client, endless job.Job) {
	ctx := patient(t)
	id, err := c.Submit(ctx, endless)
	testenv.Must(t, err)
	var live, stored []string
	for event, err := range c.Follow(ctx, id, 0) {
		testenv.Must(t, err)
		if live = append(live, fmt.Sprintf("%s %s", event.Stream, event.Data)); len(live) < 2 {
			continue
		}
		for event, err := range c.Events(ctx, id, 1) {
			testenv.Must(t, err)
			stored = append(stored, fmt.Sprintf("%s %s", event.Stream, event.Data))
		}
		cancelled, err := c.Cancel(ctx, job.Filter{Labels: endless.Labels})
		equal(t, "cancelled", fmt.Sprint(cancelled, err), fmt.Sprint([]job.ID{id}, nil))
	}
	equal(t, "followed", strings.Join(slices.Sorted(slices.Values(live)), ""), "stderr two\nstdout one\n")
	equal(t, "stored after 1", strings.Join(stored, ""), live[len(live)-1])
	result, err := c.Result(ctx, id)
	equal(t, "the end", fmt.Sprint(result.Status, " ", err), "cancelled <nil>")
}

func conformCommands(t *testing.T, shell testenv.Shell) {
	equal(t, "run", shell.Pipe("in", "enqueue", "run", "--cmd", "cat; echo err >&2; exit 4"), testenv.Output{Code: 4, Stdout: "in", Stderr: "err\n"})
	ids := strings.Fields(shell.Pipe(`{"cmd": "echo a"}`+"\n"+`{"cmd": "printf '\\377'"}`, "enqueue", "batch", "--detach", "-").Stdout)
	equal(t, "logs", shell.OK("enqueue", "logs", "--follow", ids[1]), "\xff")
	equal(t, "result", decode[job.Result](t, shell.OK("enqueue", "result", "--wait", ids[0])).Stdout, "a\n")
	taken := shell.Pipe("\n"+`{"cmd": "other", "key": "k"}`, "enqueue", "batch", "-")
	equal(t, taken.Stderr, taken.Code == 2 && strings.Contains(taken.Stderr, "line 2: the key is taken"), true)

	local := filepath.Join(t.TempDir(), "note")
	testenv.Must(t, os.WriteFile(local, []byte("kept"), 0o644))
	shell.OK("enqueue", "workspace", "put", "w", local)
	equal(t, "a workspace's file", shell.OK("enqueue", "workspace", "get", "w", "note"), "kept")
	shell.OK("enqueue", "workspace", "close", "w")

	run := shell.Start("enqueue", "run", "--cmd", "echo begun >&2; sleep 1000", "--wall", "10m")
	run.AwaitStderr("begun")
	run.Signal(syscall.SIGINT)
	equal(t, "the code of Ctrl-C", run.Wait().Code, 130)
}
