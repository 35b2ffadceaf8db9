package api

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/query"
)

const (
	cursorHeader = "Sandtrail-Cursor"
	zipType      = "application/zip"
	// A key that keeps following events is put on the record this often, and not at each poll.
	feedRecordInterval = time.Hour
	maxRecordedFeeds   = 10000
	maxExports         = 2
	feedPollInterval   = 250 * time.Millisecond
)

var exportTypes = map[query.Format]string{query.JSONLines: jsonLinesType, query.OCSF: jsonLinesType, query.CSV: "text/csv; charset=utf-8"}

type exportQuery struct {
	SubmitterParams
	View     query.View   `path:"view" doc:"The name of a view of the schema audit, such as jobs or events"`
	Format   query.Format `query:"format" enum:"jsonl,csv,ocsf" default:"jsonl"`
	Cursor   string       `query:"cursor" doc:"For events: go on after this Sandtrail-Cursor or log index"`
	Manifest bool         `query:"manifest" doc:"Send a zip archive of the rows and their manifest"`
}

type feedQuery struct {
	SubmitterParams
	Format query.Format `query:"format" enum:"jsonl,ocsf" default:"jsonl"`
	Cursor string       `query:"cursor" doc:"The header Sandtrail-Cursor of the answer before, or a log index. Without it, the log is read from its start"`
	Wait   int          `query:"wait" minimum:"0" maximum:"60" doc:"Seconds to wait if nothing new has been sealed"`
}

func (s *Server) exportRoutes() {
	handle(s, route{
		pattern: "GET /v1/audit/export/{view}", id: "export", summary: "Export a view", scopes: scopeAudit,
		description: "The export is recorded.", response: bodyTypes{jsonLinesType: nil, "text/csv": nil, zipType: nil},
	}, sendExport)
	handle(s, route{
		pattern: "GET /v1/audit/events", id: "follow-events", summary: "Get the next sealed events", scopes: scopeAudit,
		description: "Ask again with the header `Sandtrail-Cursor` as `cursor`, also after an empty answer, and no event is missed.",
		response:    bodyTypes{jsonLinesType: nil},
	}, sendNextEvents)
}

func (c *call) prepareExport(view query.View, format query.Format, cursor string, search SubmitterParams) (e query.Export, err error) {
	e = query.Export{View: view, Format: format, Actor: c.key.Actor, After: query.LogStart}
	if e.Filter, err = search.filter(c); err != nil {
		return e, err
	} else if cursor != "" && view != query.Events {
		return e, invalid("cursor", "only an export of events can resume, since the rows of other views change")
	} else if cursor != "" {
		if e.After, err = query.ParseCursor(cursor); err != nil {
			return e, invalid("cursor", "%v", err)
		}
	}
	e.OnBegin = func(next query.Cursor) {
		if c.Header().Get("Content-Type") == "" {
			c.Header().Set("Content-Type", exportTypes[format])
		}
		if view == query.Events {
			c.Header().Set(cursorHeader, next.String())
		}
	}
	return e, e.Check()
}

func sendExport(ctx context.Context, c *call, q *exportQuery) error {
	e, err := c.prepareExport(q.View, q.Format, q.Cursor, q.SubmitterParams)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%s", e.View, map[query.Format]string{query.CSV: "csv", query.JSONLines: "jsonl", query.OCSF: "ocsf.jsonl"}[e.Format])
	// An export holds a connection to the database for as long as its reader takes.
	if !c.server.exports.TryAcquire(1) {
		return newProblem(http.StatusTooManyRequests, "rate_limited", "this server is sending as many exports as it may")
	}
	defer c.server.exports.Release(1)
	return c.longRunning(ctx, func(ctx context.Context) error {
		if q.Manifest {
			return sendWithManifest(ctx, c, e, name)
		}
		c.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
		_, err := e.Run(ctx, c.server.Store, flushingCall{c})
		return err
	})
}

func sendWithManifest(ctx context.Context, c *call, e query.Export, name string) error {
	c.Header().Set("Content-Type", zipType)
	c.Header().Set("Content-Disposition", `attachment; filename="`+string(e.View)+`.zip"`)
	archive := zip.NewWriter(flushingCall{c})
	add := func(name string) (io.Writer, error) {
		return archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Modified: time.Now()})
	}
	file, err := add(name)
	if err != nil {
		return err
	}
	_, manifest, err := e.RunWithManifest(ctx, c.server.Store, file)
	if err != nil {
		return err
	} else if file, err = add("manifest.json"); err != nil {
		return err
	} else if _, err := file.Write(manifest.JSON()); err != nil {
		return err
	}
	return archive.Close()
}

func sendNextEvents(ctx context.Context, c *call, q *feedQuery) error {
	e, err := c.prepareExport(query.Events, q.Format, q.Cursor, q.SubmitterParams)
	if err != nil {
		return err
	}
	asked := c.request.URL.Query()
	asked.Del("cursor")
	if feed := fmt.Sprintf("%s %x", c.key.ID, sha256.Sum256([]byte(asked.Encode()))); !c.server.recordedFeeds.Contains(feed) {
		if err := e.Record(ctx, c.server.Store); err != nil {
			return err
		}
		c.server.recordedFeeds.Add(feed, struct{}{})
	}
	return c.longRunning(ctx, func(ctx context.Context) error {
		for deadline := time.Now().Add(time.Duration(q.Wait) * time.Second); time.Now().Before(deadline); time.Sleep(feedPollInterval) {
			if last, err := query.LastIndex(ctx, c.server.Store); err != nil {
				return err
			} else if last > e.After.LogIndex {
				break
			}
		}
		var page bytes.Buffer
		if _, err := e.NextPage(ctx, c.server.Store, &page); err != nil {
			return err
		}
		_, err := page.WriteTo(flushingCall{c})
		return err
	})
}
