package api

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const sseHeartbeat = ":\n\n"

type eventsQuery struct {
	ID     job.ID `path:"id"`
	Last   int64  `header:"Last-Event-ID" minimum:"0" doc:"Go on after this seq"`
	After  int64  `query:"after" minimum:"0" doc:"The same, where the header is absent"`
	Follow bool   `query:"follow" default:"true" doc:"With false, only what is stored already"`
}

type outputQuery struct {
	ID     job.ID     `path:"id"`
	Stream job.Stream `query:"stream" enum:"stdout,stderr" default:"stdout"`
	Phase  job.Phase  `query:"phase" enum:"setup,compile,run" default:"run"`
	Follow bool       `query:"follow" doc:"Go on until the job ends"`
}

type jobEnd struct {
	ID     job.ID     `json:"id"`
	Status job.Status `json:"status"`
}

func (s *Server) outputRoutes() {
	handle(s, route{
		pattern: "GET /v1/jobs/{id}/events", id: "follow-job", summary: "Follow a job's output", scopes: scopeRead, response: bodyOf[job.Event](sseType),
		description: "Each event `output` has its seq as its id. The last event, `end`, has the job's id and status. A stream that stops before it can be resumed.",
	}, streamEvents)
	handle(s, route{
		pattern: "GET /v1/jobs/{id}/output", id: "get-output", summary: "Get the exact bytes of one stream of the run, the setup or the compiler", scopes: scopeRead, response: rawBytes,
	}, streamOutput)
}

func streamEvents(ctx context.Context, c *call, q *eventsQuery) error {
	return c.longRunning(ctx, func(ctx context.Context) error {
		return c.followOutput(ctx, q.ID, cmp.Or(q.Last, q.After), func(page store.Page) (bool, error) {
			c.beginStream(sseType, sseHeartbeat)
			return q.Follow || page.More, c.writeAndFlush(func() error {
				for _, event := range page.Events {
					if err := writeOutput(c, event); err != nil {
						return err
					}
				}
				if page.End == "" {
					return nil
				}
				return writeEvent(c, "end", jobEnd{q.ID, page.End})
			})
		})
	})
}

func writeEvent[T any](out io.Writer, kind string, value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintf(out, "event: %s\ndata: %s\n\n", kind, data)
	}
	return err
}

// writeOutput writes one output event. It encodes the data straight to the response, so that followers who share a page
// do not each copy it.
func writeOutput(to io.Writer, event job.Event) error {
	head, err := json.Marshal(struct {
		job.Event
		Data *noParams `json:"data_base64,omitempty"`
	}{Event: event})
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(to, min(512+2*len(event.Data), 16<<10))
	fmt.Fprintf(out, "id: %d\nevent: output\ndata: %s,\"data_base64\":\"", event.Seq, head[:len(head)-1])
	encoder := base64.NewEncoder(base64.StdEncoding, out)
	_, _ = encoder.Write(event.Data) // Flush returns the first error.
	_ = encoder.Close()
	fmt.Fprint(out, "\"}\n\n")
	return out.Flush()
}

// streamOutput sends the output of the job's latest attempt. If another attempt starts meanwhile, the response is
// aborted.
func streamOutput(ctx context.Context, c *call, q *outputQuery) error {
	attempt, err := c.server.Store.LatestAttempt(ctx, q.ID)
	if err != nil {
		return err
	}
	return c.longRunning(ctx, func(ctx context.Context) error {
		return c.followOutput(ctx, q.ID, 0, func(page store.Page) (bool, error) {
			c.beginStream(bytesType, "")
			return q.Follow || page.More, c.writeAndFlush(func() (err error) {
				for _, event := range page.Events {
					if event.Attempt > attempt {
						return newProblem(http.StatusConflict, "restarted", "the job has started again")
					} else if err == nil && event.Attempt == attempt && event.Phase == q.Phase && event.Stream == q.Stream {
						_, err = c.Write(event.Data)
					}
				}
				return err
			})
		})
	})
}
