package api

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/sandtrail/sandtrail/internal/api/apikey"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/audit/rerun"
	"github.com/sandtrail/sandtrail/job"
)

type replayQuery struct {
	ID      job.ID `path:"id"`
	Attempt int    `query:"attempt" doc:"The last, unless it is given"`
	Input   bool   `query:"input" doc:"What the process was sent, and not what it wrote"`
}

type rerunRequest struct {
	Secrets map[string]string `json:"secrets,omitempty" doc:"The job's secrets, which were not kept"`
}

func (s *Server) replayRoutes() {
	handle(s, route{
		pattern: "GET /v1/audit/jobs/{id}/replay", id: "replay", summary: "Get an attempt's recorded output, with its times",
		description: "The headers `Sandtrail-Status` and `Sandtrail-Started` say how far the job has come.",
		scopes:      []apikey.Scope{apikey.Audit, apikey.Read}, response: bodyOf[job.Event](jsonLinesType),
	}, sendReplay)
	handleJSON(s, route{
		pattern: "POST /v1/audit/jobs/{id}/rerun", id: "rerun", summary: "Run a job again on the same image, and compare the outcomes",
		scopes: []apikey.Scope{apikey.Audit, apikey.Read, apikey.Submit}, request: bodyOf[rerunRequest](jsonType),
	}, func(ctx context.Context, c *call, p *byID) (comparison rerun.Comparison, err error) {
		if _, err := c.checkAuditAccess(ctx, p.ID); err != nil {
			return comparison, err
		}
		request, err := readJSONBody[rerunRequest](ctx, c, nil)
		if err != nil {
			return comparison, err
		}
		err = c.longRunning(ctx, func(ctx context.Context) (err error) {
			comparison, err = rerun.Run(ctx, s.Store, s.Queue, p.ID, c.reader.Reader, request.Secrets)
			return err
		})
		return comparison, err
	})
}

func sendReplay(ctx context.Context, c *call, q *replayQuery) error {
	if _, err := c.checkAuditAccess(ctx, q.ID); err != nil {
		return err
	}
	return c.transfer(func() error {
		recording, err := query.Replay{Job: q.ID, Attempt: q.Attempt, Input: q.Input}.Open(ctx, c.server.Store, c.reader.Reader)
		if err != nil {
			return err
		}
		c.Header().Set("Content-Type", jsonLinesType)
		c.Header().Set("Sandtrail-Status", string(recording.Status))
		c.Header().Set("Sandtrail-Started", fmt.Sprint(recording.Started))
		for event, err := range recording.Events {
			if err == nil {
				err = json.NewEncoder(c).Encode(event)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
