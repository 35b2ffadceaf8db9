package api

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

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
	Follow bool       `query:"follow" doc:"Go on until the job ends"`
}

type fileQuery struct {
	ID   job.ID         `path:"id"`
	Path string         `path:"path"`
	Role store.FileRole `query:"role" default:"output" doc:"The file's role in the job, such as output or input"`
}

type fileList struct {
	Files []store.File `json:"files"`
}

type jobEnd struct {
	ID     job.ID     `json:"id"`
	Status job.Status `json:"status"`
}

func (s *Server) outputRoutes() {
	handle(s, route{
		pattern: "GET /v1/jobs/{id}/events", id: "follow-job", summary: "Follow a job's output", needs: reading, gives: as[job.Event](sseType),
		more: "Each event `output` has its seq as its id. The last event, `end`, has the job's id and status. A stream that stops before it can be resumed.",
	}, streamEvents)
	handle(s, route{
		pattern: "GET /v1/jobs/{id}/output", id: "get-output", summary: "Get the exact bytes of one stream of the run", needs: reading, gives: rawBytes,
	}, streamOutput)
	answer(s, route{pattern: "GET /v1/jobs/{id}/files", id: "list-files", summary: "List a job's code, inputs and outputs", needs: reading},
		func(ctx context.Context, c *call, p *byID) (list fileList, err error) {
			if err := c.owns(ctx, p.ID); err != nil {
				return list, err
			}
			list.Files, err = s.Store.JobFiles(ctx, p.ID)
			return list, err
		})
	handle(s, route{pattern: "GET /v1/jobs/{id}/files/{path...}", id: "get-file", summary: "Get one of a job's files", needs: reading, gives: rawBytes},
		func(ctx context.Context, c *call, q *fileQuery) error { return c.sendFile(ctx, q.ID, q.Role, &q.Path) })
	handle(s, route{pattern: "GET /v1/jobs/{id}/code", id: "get-code", summary: "Get a job's code or command", needs: reading, gives: rawBytes},
		func(ctx context.Context, c *call, p *byID) error { return c.sendFile(ctx, p.ID, "code", nil) })
}

// owns is store.ErrNotFound for a job that does not exist for the caller.
func (c *call) owns(ctx context.Context, id job.ID) error {
	found, err := c.client.Find(ctx, job.Filter{IDs: []job.ID{id}})
	if err == nil && len(found) == 0 {
		return fmt.Errorf("%w: %s", store.ErrNotFound, id)
	}
	return err
}

func streamEvents(ctx context.Context, c *call, q *eventsQuery) error {
	return c.hold(ctx, func(ctx context.Context) error {
		return c.server.feeds.follow(ctx, c.tenant, q.ID, cmp.Or(q.Last, q.After), func(page store.Page) (bool, error) {
			c.begin(sseType, sseHeartbeat)
			return q.Follow || page.More, c.send(func() error {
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

// writeOutput encodes the data as it goes, so that followers who share a page make no copy of it each.
func writeOutput(to io.Writer, event job.Event) error {
	head, err := json.Marshal(struct {
		job.Event
		Data *none `json:"data_base64,omitempty"`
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

// streamOutput sends the attempt that is the last when it is asked. If another begins, it breaks off.
func streamOutput(ctx context.Context, c *call, q *outputQuery) error {
	attempt, err := c.server.Store.LatestAttempt(ctx, q.ID)
	if err != nil {
		return err
	}
	return c.hold(ctx, func(ctx context.Context) error {
		return c.server.feeds.follow(ctx, c.tenant, q.ID, 0, func(page store.Page) (bool, error) {
			c.begin(bytesType, "")
			return q.Follow || page.More, c.send(func() (err error) {
				for _, event := range page.Events {
					if event.Attempt > attempt {
						return refuse(http.StatusConflict, "restarted", "the job has started again")
					} else if err == nil && event.Attempt == attempt && event.Phase == job.PhaseRun && event.Stream == q.Stream {
						_, err = c.Write(event.Data)
					}
				}
				return err
			})
		})
	})
}

// sendFile takes the role's first file if path is nil.
func (c *call) sendFile(ctx context.Context, id job.ID, role store.FileRole, path *string) error {
	if err := c.owns(ctx, id); err != nil {
		return err
	}
	return c.hold(ctx, func(ctx context.Context) error {
		content, err := c.server.Store.JobFileContent(ctx, id, role, path)
		if errors.Is(err, store.ErrNoFile) {
			return refuse(http.StatusNotFound, "no_file", "job %s has no such %.40s file", id, role)
		} else if err != nil {
			return err
		}
		return c.sendBytes(content)
	})
}

// sendBytes sends what a program made in a way that no browser shows or runs.
func (c *call) sendBytes(content []byte) error {
	c.Header().Set("Content-Disposition", "attachment")
	c.Header().Set("Content-Length", strconv.Itoa(len(content)))
	c.begin(bytesType, "")
	return c.send(func() error {
		_, err := c.Write(content)
		return err
	})
}
