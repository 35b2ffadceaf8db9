package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/api/judge0"
	"github.com/sandtrail/sandtrail/internal/lib/jsonlimit"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const judge0Header = "X-Auth-Token"

// Judge0Params holds the query parameters that all Judge0 routes accept. It is exported because huma reads only
// exported embedded structs.
type Judge0Params struct {
	Encoded string `query:"base64_encoded" doc:"true if texts travel as base64"`
	Fields  string `query:"fields" doc:"Comma-separated names, or * for all"`
	Wait    string `query:"wait" doc:"true to have a single submission answered at its end"`
}

type judge0Token struct {
	Judge0Params
	Token string `path:"token"`
}

type judge0Tokens struct {
	Judge0Params
	Tokens string `query:"tokens" doc:"Comma-separated"`
}

type judge0Batch[T any] struct {
	Submissions []T `json:"submissions"`
}

func isTrue(text string) bool { return strings.EqualFold(text, "true") }

func badRequest(format string, args ...any) error {
	return newProblem(http.StatusBadRequest, "malformed", format, args...)
}

var judge0Limits = jsonlimit.Limits{ByName: map[string]int{"submissions": judge0.MaxBatch}, Refuse: func(path, format string, args ...any) error {
	if path == "submissions" {
		return checkJudge0BatchSize(judge0.MaxBatch + 1)
	}
	return badRequest("%s %s", cmp.Or(path, "the body"), fmt.Sprintf(format, args...))
}}

// mayBeForm sets no limits on a body that may not be JSON. url.ParseQuery has its own.
func mayBeForm(body io.Reader) io.Reader { return body }

func (c *call) failAsJudge0(p *problem) {
	if p.Code == "queue_full" {
		p.Status, p.Detail = http.StatusServiceUnavailable, "queue is full"
	}
	_ = writeJSON(c, p.Status, map[string]string{"error": p.Detail})
}

func (s *Server) judge0Routes() {
	handle(s, route{
		pattern: "POST /judge0/submissions", id: "judge0-submit", summary: "Submit as to Judge0", scopes: scopeSubmit, status: http.StatusCreated,
		request: bodyOf[judge0.View](jsonType), response: bodyOf[judge0.View](jsonType),
	}, judge0Submit)
	handle(s, route{
		pattern: "POST /judge0/submissions/batch", id: "judge0-submit-batch", summary: "Submit several as to Judge0", scopes: scopeSubmit, status: http.StatusCreated,
		request: bodyOf[judge0Batch[judge0.View]](jsonType), response: bodyOf[[]judge0.View](jsonType),
	}, judge0SubmitBatch)
	handleJSON(s, route{pattern: "GET /judge0/submissions/{token}", id: "judge0-get", summary: "Get a submission", scopes: scopeRead},
		func(ctx context.Context, c *call, q *judge0Token) (judge0.View, error) {
			return c.judge0View(ctx, q.Token, q.Judge0Params)
		})
	handle(s, route{
		pattern: "GET /judge0/submissions/batch", id: "judge0-get-batch", summary: "Get several submissions", scopes: scopeRead,
		response: bodyOf[judge0Batch[judge0.View]](jsonType),
	}, judge0GetBatch)
	s.judge0InfoRoutes()
	s.judge0FleetRoutes()
}

func judge0Submit(ctx context.Context, c *call, q *Judge0Params) error {
	var (
		fields        judge0.Fields
		invalidFields judge0.FieldErrors
		id            job.ID
	)
	err := c.readBodyBytes(ctx, job.MaxInput, mayBeForm, func(body []byte) (err error) {
		fields, err = parseJudge0Fields(body)
		return err
	})
	if err != nil {
		return err
	}
	// Judge0 takes its parameters from the body too.
	for name, into := range map[string]*string{"base64_encoded": &q.Encoded, "fields": &q.Fields, "wait": &q.Wait} {
		*into = cmp.Or(*into, fields[name])
	}
	if _, err := judge0.ParseFields(q.Fields); err != nil {
		return badRequest("%v", err)
	}
	j, request, invalidFields := c.server.judge0.Translate(fields, isTrue(q.Encoded))
	if invalidFields != nil {
		return writeJSON(c, http.StatusUnprocessableEntity, invalidFields)
	}
	if err := c.submitAndWait(ctx, isTrue(q.Wait), func() error {
		accepted, err := c.client.Submit(ctx, j)
		if err == nil {
			err = c.server.saveJudge0Requests(ctx, []job.ID{accepted}, []judge0.Request{request})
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

// parseJudge0Fields accepts JSON or a form. curl labels both as a form, so the first character decides which it is.
func parseJudge0Fields(body []byte) (fields judge0.Fields, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) {
		if err := judge0Limits.Check(body); err != nil {
			return nil, err
		}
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

func checkJudge0BatchSize(submissions int) error {
	if submissions == 0 {
		return badRequest("there should be at least one submission in a batch")
	} else if submissions > judge0.MaxBatch {
		return badRequest("number of submissions in a batch should be less than or equal to %d", judge0.MaxBatch)
	}
	return nil
}

func judge0SubmitBatch(ctx context.Context, c *call, q *Judge0Params) error {
	var sent judge0Batch[judge0.Fields]
	if err := c.readBodyBytes(ctx, job.MaxInput, judge0Limits.Reader, func(body []byte) error {
		if err := json.Unmarshal(body, &sent); err != nil {
			return badRequest(`the body must be {"submissions": [...]}: %v`, err)
		}
		return checkJudge0BatchSize(len(sent.Submissions))
	}); err != nil {
		return err
	}
	var (
		answers   = make([]any, len(sent.Submissions))
		requests  []judge0.Request
		positions []int
	)
	// Jobs are built one at a time, because a submission's archive may unpack to far more than the body's size.
	batch, err := c.client.SubmitSeq(ctx, func(yield func(job.Job, error) bool) {
		requests, positions = nil, nil
		for i, fields := range sent.Submissions {
			j, request, invalidFields := c.server.judge0.Translate(fields, isTrue(q.Encoded))
			if answers[i] = invalidFields; invalidFields != nil {
				continue
			}
			if requests, positions = append(requests, request), append(positions, i); !yield(j, nil) {
				return
			}
		}
	})
	if err != nil {
		return err
	} else if len(positions) == 0 {
		return writeJSON(c, http.StatusUnprocessableEntity, answers)
	} else if err := c.server.saveJudge0Requests(ctx, batch.Jobs, requests); err != nil {
		return err
	}
	for i, position := range positions {
		answers[position] = judge0.View{"token": batch.Jobs[i]}
	}
	return writeJSON(c, http.StatusCreated, answers)
}

// judge0GetBatch streams its response, so that only one submission is in memory at a time.
func judge0GetBatch(ctx context.Context, c *call, q *judge0Tokens) error {
	tokens := strings.FieldsFunc(q.Tokens, func(r rune) bool { return r == ',' })
	if err := checkJudge0BatchSize(len(tokens)); err != nil {
		return err
	}
	for i, token := range tokens {
		view, err := c.judge0View(ctx, token, q.Judge0Params)
		if p := problemOf(err); p != nil && p.Code == "not_text" {
			view = judge0.View{"token": token, "error": p.Detail}
		} else if err != nil && !errors.Is(err, client.ErrNotFound) {
			return err
		}
		encoded, err := json.Marshal(view)
		if err != nil {
			return err
		}
		c.beginStream(jsonType, "")
		if _, err := fmt.Fprintf(c, "%s%s", []string{`{"submissions":[`, ","}[min(i, 1)], encoded); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(c, "]}")
	return err
}

// saveJudge0Requests stores the Judge0 fields of accepted jobs. It continues if the client disconnects, because the
// jobs will run and may have callbacks.
func (s *Server) saveJudge0Requests(ctx context.Context, ids []job.ID, requests []judge0.Request) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), idleTimeout)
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
