package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/job"
)

// maxGradebookJobs bounds the rows that one request holds in memory.
const maxGradebookJobs = 10000

func (s *Server) gradebookRoutes() {
	const csvType = "text/csv"
	handleJSON(s, route{
		pattern: "GET /v1/batches/{id}/gradebook", id: "get-gradebook", summary: "Get the grades of a batch that `enqueue grade` made", scopes: scopeRead,
	}, func(ctx context.Context, c *call, p *byID) (*grade.Gradebook, error) { return c.gradebook(ctx, p.ID) })
	handle(s, route{
		pattern: "GET /v1/batches/{id}/gradebook.csv", id: "get-gradebook-csv", summary: "Get a batch's grades for a spreadsheet", scopes: scopeRead,
		response: bodyTypes{csvType: nil},
	}, func(ctx context.Context, c *call, p *byID) error {
		return c.sendFromGradebook(ctx, p.ID, csvType, func(book *grade.Gradebook) error {
			sheet := grade.NewSheet(c)
			for _, row := range book.Rows {
				sheet.Add(row)
			}
			return sheet.Flush()
		})
	})
	handle(s, route{
		pattern: "GET /v1/batches/{id}/feedback.zip", id: "get-feedback", summary: "Get a file for each student, fit to hand back", scopes: scopeRead,
		response: bodyTypes{zipType: nil},
	}, func(ctx context.Context, c *call, p *byID) error {
		return c.sendFromGradebook(ctx, p.ID, zipType, func(book *grade.Gradebook) error {
			return book.WriteFeedback(ctx, c, func(ctx context.Context, id job.ID) (j job.Job, result job.Result, err error) {
				if j, err = c.storedJob(ctx, id); err == nil {
					result, err = c.client.Result(ctx, id)
				}
				return j, result, err
			})
		})
	})
}

func (c *call) gradebook(ctx context.Context, batch job.ID) (*grade.Gradebook, error) {
	ids, err := c.batchJobs(ctx, batch)
	if err != nil {
		return nil, err
	} else if len(ids) > maxGradebookJobs {
		return nil, newProblem(http.StatusConflict, "no_gradebook", "a gradebook is drawn from at most %d jobs, and this batch has %d", maxGradebookJobs, len(ids))
	}
	book, err := awaited(ctx, c, func(ctx context.Context) (*grade.Gradebook, error) {
		return grade.ReadGradebook(ctx, c.client, client.Batch{ID: batch, Jobs: ids})
	})
	if errors.Is(err, grade.ErrNotGraded) {
		err = newProblem(http.StatusConflict, "no_gradebook", "%v", err)
	}
	return book, err
}

func (c *call) sendFromGradebook(ctx context.Context, batch job.ID, mediaType string, write func(*grade.Gradebook) error) error {
	book, err := c.gradebook(ctx, batch)
	if err != nil {
		return err
	}
	return c.transfer(func() error {
		c.Header().Set("Content-Disposition", "attachment")
		c.beginStream(mediaType, "")
		return write(book)
	})
}
