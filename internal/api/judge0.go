package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/judge0"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	judge0Prefix = "/judge0/"
	judge0Header = "X-Auth-Token"
)

// Shape is how a Judge0 client wants submissions shown. huma reads only the parameters of an exported struct.
type Shape struct {
	Encoded string `query:"base64_encoded" doc:"true if texts travel as base64"`
	Fields  string `query:"fields" doc:"Comma-separated names, or * for all"`
	Wait    string `query:"wait" doc:"true to have a single submission answered at its end"`
}

type judge0Token struct {
	Shape
	Token string `path:"token"`
}

type judge0Tokens struct {
	Shape
	Tokens string `query:"tokens" doc:"Comma-separated"`
}

type judge0Batch[T any] struct {
	Submissions []T `json:"submissions"`
}

func isTrue(text string) bool { return strings.EqualFold(text, "true") }

func badRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "malformed", format, args...)
}

func (c *call) failAsJudge0(p *problem) {
	if p.Code == "queue_full" {
		p.Status, p.Detail = http.StatusServiceUnavailable, "queue is full"
	}
	_ = writeJSON(c, p.Status, map[string]string{"error": p.Detail})
}

func (s *Server) judge0Routes() {
	handle(s, route{
		pattern: "POST /judge0/submissions", id: "judge0-submit", summary: "Submit as to Judge0", needs: submitting, status: http.StatusCreated,
		takes: as[judge0.View](jsonType), gives: as[judge0.View](jsonType),
	}, judge0Submit)
	handle(s, route{
		pattern: "POST /judge0/submissions/batch", id: "judge0-submit-batch", summary: "Submit several as to Judge0", needs: submitting, status: http.StatusCreated,
		takes: as[judge0Batch[judge0.View]](jsonType), gives: as[[]judge0.View](jsonType),
	}, judge0SubmitBatch)
	answer(s, route{pattern: "GET /judge0/submissions/{token}", id: "judge0-get", summary: "Get a submission", needs: reading},
		func(ctx context.Context, c *call, q *judge0Token) (judge0.View, error) {
			return c.judge0View(ctx, q.Token, q.Shape)
		})
	handle(s, route{
		pattern: "GET /judge0/submissions/batch", id: "judge0-get-batch", summary: "Get several submissions", needs: reading,
		gives: as[judge0Batch[judge0.View]](jsonType),
	}, judge0GetBatch)
	s.judge0InfoRoutes()
}

func judge0Submit(ctx context.Context, c *call, q *Shape) error {
	var (
		fields judge0.Fields
		faults judge0.Faults
		id     job.ID
	)
	err := c.receiveBytes(ctx, job.MaxInput, func(body []byte) (err error) {
		fields, err = readFields(bytes.TrimPrefix(body, byteOrderMark))
		return err
	})
	if err != nil {
		return err
	}
	// Judge0 takes its parameters from the body too.
	for name, into := range map[string]*string{"base64_encoded": &q.Encoded, "fields": &q.Fields, "wait": &q.Wait} {
		*into = cmp.Or(*into, fields[name])
		delete(fields, name)
	}
	if _, err := judge0.ParseFields(q.Fields); err != nil {
		return badRequest("%v", err)
	}
	j, request, faults := judge0.Translate(fields, isTrue(q.Encoded), c.server.Runtimes)
	if faults != nil {
		return writeJSON(c, http.StatusUnprocessableEntity, faults)
	}
	if err := c.acceptAndAwait(ctx, isTrue(q.Wait), func() error {
		accepted, err := c.client.Submit(ctx, j)
		if err == nil {
			err = c.server.describeJudge0(ctx, []job.ID{accepted}, []judge0.Request{request})
		}
		if err == nil {
			id = accepted
		}
		return err
	}, &id); err != nil {
		return err
	}
	view := judge0.View{"token": id}
	if isTrue(q.Wait) {
		if whole, err := c.judge0View(ctx, id.String(), *q); err == nil {
			view = whole
		} else {
			view["error"] = cmp.Or(problemOf(err), errStopping).Detail
		}
	}
	return writeJSON(c, http.StatusCreated, view)
}

// readFields takes JSON or a form. curl labels both as a form, so the first character decides.
func readFields(body []byte) (fields judge0.Fields, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		err = json.Unmarshal(body, &fields)
	} else {
		var form url.Values
		form, err = url.ParseQuery(string(body))
		fields = judge0.Fields{}
		for name := range form {
			fields[name] = form.Get(name)
		}
	}
	if err != nil {
		return nil, badRequest("the body is neither JSON nor a form: %v", err)
	}
	return fields, nil
}

func checkCount(submissions int) error {
	if submissions == 0 {
		return badRequest("there should be at least one submission in a batch")
	} else if submissions > judge0.MaxBatch {
		return badRequest("number of submissions in a batch should be less than or equal to %d", judge0.MaxBatch)
	}
	return nil
}

func judge0SubmitBatch(ctx context.Context, c *call, q *Shape) error {
	var sent judge0Batch[judge0.Fields]
	if err := c.receiveBytes(ctx, job.MaxInput, func(body []byte) error {
		if err := json.Unmarshal(bytes.TrimPrefix(body, byteOrderMark), &sent); err != nil {
			return badRequest(`the body must be {"submissions": [...]}: %v`, err)
		}
		return checkCount(len(sent.Submissions))
	}); err != nil {
		return err
	}
	var (
		answers  = make([]any, len(sent.Submissions))
		requests []judge0.Request
		places   []int
	)
	// Each job is made when it is needed, since its archive may be far larger than the body.
	batch, err := c.client.SubmitSeq(ctx, func(yield func(job.Job, error) bool) {
		requests, places = nil, nil
		for i, fields := range sent.Submissions {
			j, request, faults := judge0.Translate(fields, isTrue(q.Encoded), c.server.Runtimes)
			if answers[i] = faults; faults != nil {
				continue
			}
			if requests, places = append(requests, request), append(places, i); !yield(j, nil) {
				return
			}
		}
	})
	if err != nil {
		return err
	} else if len(places) == 0 {
		return writeJSON(c, http.StatusUnprocessableEntity, answers)
	} else if err := c.server.describeJudge0(ctx, batch.Jobs, requests); err != nil {
		return err
	}
	for i, place := range places {
		answers[place] = judge0.View{"token": batch.Jobs[i]}
	}
	return writeJSON(c, http.StatusCreated, answers)
}

// judge0GetBatch holds one submission at a time.
func judge0GetBatch(ctx context.Context, c *call, q *judge0Tokens) error {
	tokens := strings.FieldsFunc(q.Tokens, func(r rune) bool { return r == ',' })
	if err := checkCount(len(tokens)); err != nil {
		return err
	}
	for i, token := range tokens {
		view, err := c.judge0View(ctx, token, q.Shape)
		if p := problemOf(err); p != nil && p.Code == "not_text" {
			view = judge0.View{"token": token, "error": p.Detail}
		} else if err != nil && !errors.Is(err, client.ErrNotFound) {
			return err
		}
		encoded, err := json.Marshal(view)
		if err != nil {
			return err
		}
		c.begin(jsonType, "")
		if _, err := fmt.Fprintf(c, "%s%s", []string{`{"submissions":[`, ","}[min(i, 1)], encoded); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(c, "]}")
	return err
}

// describeJudge0 goes on though the caller has left, since its jobs have been accepted and may have callbacks.
func (s *Server) describeJudge0(ctx context.Context, ids []job.ID, requests []judge0.Request) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stall)
	defer cancel()
	submissions := make([]store.Judge0Submission, len(ids))
	for i, request := range requests {
		encoded, err := json.Marshal(request)
		if err != nil {
			return err
		}
		submissions[i] = store.Judge0Submission{Job: ids[i], Request: encoded, CallbackURL: request.Callback}
	}
	return s.Store.AddJudge0Submissions(ctx, submissions)
}

func (c *call) judge0View(ctx context.Context, token string, shape Shape) (judge0.View, error) {
	fields, err := judge0.ParseFields(shape.Fields)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	id, _ := job.ParseID(token) // No job has the zero id.
	submission, err := c.server.judge0Submission(ctx, c.client, id)
	if err == nil && judge0.NeedsJob(fields) {
		submission.Job, _, err = c.server.Store.Stored(ctx, id)
	}
	if err != nil {
		return nil, err
	}
	view, err := submission.View(fields, isTrue(shape.Encoded))
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "not_text", "%v", err)
	}
	return view, nil
}

// judge0Submission is client.ErrNotFound for a job that came another way, or has been erased.
func (s *Server) judge0Submission(ctx context.Context, c *client.Client, id job.ID) (sub judge0.Submission, err error) {
	if sub.Result, err = c.Result(ctx, id); err != nil {
		return sub, err
	}
	request, err := s.Store.Judge0Request(ctx, id)
	if err != nil {
		return sub, err
	}
	err = json.Unmarshal(request, &sub.Request)
	r := sub.Result
	sub.Stdout, sub.Stderr = cmp.Or(string(r.StdoutBase64), r.Stdout), cmp.Or(string(r.StderrBase64), r.Stderr)
	if err != nil || !r.Truncated {
		return sub, err
	}
	whole := map[job.Stream][]byte{}
	for event, err := range c.Events(ctx, id, 0) {
		if err != nil {
			return sub, err
		} else if event.Attempt == r.Attempt && event.Phase == job.PhaseRun {
			whole[event.Stream] = append(whole[event.Stream], event.Data...)
		}
	}
	sub.Stdout, sub.Stderr = string(whole[job.Stdout]), string(whole[job.Stderr])
	return sub, nil
}

func (s *Server) judge0Callback(ctx context.Context, hook store.WebhookClaim) ([]byte, error) {
	submission, err := s.judge0Submission(ctx, client.Confined(s.Store, s.Queue, hook.Tenant, ""), hook.Subject)
	if err != nil {
		return nil, err
	}
	view, _ := submission.View(judge0.DefaultFields, true) // Anything can be shown as base64.
	return json.Marshal(view)
}
