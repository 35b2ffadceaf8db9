package main

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/audit/rerun"
	"github.com/sandtrail/sandtrail/internal/audit/retention"
	"github.com/sandtrail/sandtrail/internal/lib/apiclient"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

const (
	rowsPerRequest      = 1000
	maxResponseInMemory = 1 << 20
	// followWait is in seconds, and short enough for a proxy.
	followWait = "20"
)

// remote is the record for someone with an API key.
type remote struct{ api apiclient.Client }

func (r remote) get(ctx context.Context, path string, query url.Values) (*apiclient.Response, error) {
	return r.api.Open(ctx, http.MethodGet, "/v1/audit/"+path+"?"+query.Encode(), nil)
}

func call[T any](ctx context.Context, r remote, method, path string, body apiclient.Body) (answer T, err error) {
	response, err := r.api.Open(ctx, method, "/v1/audit/"+path, body)
	if err != nil {
		return answer, err
	}
	return apiclient.Decode[T](r.api, response)
}

// page is what each of the routes that list returns.
type page[T any] struct {
	Jobs, Reads, Changes []T
	// Next is a string or a number.
	Next json.RawMessage `json:"next_cursor"`
}

func listPages[T any](ctx context.Context, r remote, path string, query url.Values, limit int, each func(T) error) error {
	for left := cmp.Or(limit, math.MaxInt); left > 0; {
		query.Set("limit", strconv.Itoa(min(left, rowsPerRequest)))
		p, err := call[page[T]](ctx, r, http.MethodGet, path+"?"+query.Encode(), nil)
		if err != nil {
			return err
		}
		for _, row := range slices.Concat(p.Jobs, p.Reads, p.Changes) {
			if err := each(row); err != nil {
				return err
			}
			left--
		}
		if p.Next == nil {
			break
		}
		query.Set("cursor", strings.Trim(string(p.Next), `"`))
	}
	return nil
}

// readLines yields the values of a response in JSON Lines. An error ends the sequence.
func readLines[T any](response io.Reader) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for lines := json.NewDecoder(response); ; {
			var value T
			if err := lines.Decode(&value); errors.Is(err, io.EOF) || !yield(value, cutShort(err)) || err != nil {
				return
			}
		}
	}
}

func cutShort(err error) error {
	if err != nil {
		return fmt.Errorf("the answer did not arrive whole: %w", err)
	}
	return nil
}

func (r remote) jobs(ctx context.Context, f query.Filter, limit int, each func(query.Job) error) error {
	q := f.Query()
	q.Set("total", "false")
	return listPages(ctx, r, "jobs", q, limit, each)
}

func (r remote) reads(ctx context.Context, f query.ReadFilter, limit int, each func(query.Read) error) error {
	return listPages(ctx, r, "access", f.Query(), limit, each)
}

func (r remote) changes(ctx context.Context, f query.ChangeFilter, limit int, each func(query.Change) error) error {
	return listPages(ctx, r, "changes", f.Query(), limit, each)
}

func (r remote) timeline(ctx context.Context, id job.ID) (query.Timeline, error) {
	return call[query.Timeline](ctx, r, http.MethodGet, "jobs/"+id.String(), nil)
}

func (r remote) receipt(ctx context.Context, id job.ID, withContent bool, open func() (io.Writer, error)) error {
	response, err := r.get(ctx, "jobs/"+id.String()+"/receipt", url.Values{"content": {strconv.FormatBool(withContent)}})
	if err != nil {
		return err
	}
	defer response.Close()
	out, err := open()
	if err != nil {
		return err
	}
	_, err = io.Copy(out, response)
	return cutShort(err)
}

func (r remote) replay(ctx context.Context, asked query.Replay, play func(query.Recording) error) error {
	response, err := r.get(ctx, "jobs/"+asked.Job.String()+"/replay", url.Values{"attempt": {strconv.Itoa(asked.Attempt)}, "input": {strconv.FormatBool(asked.Input)}})
	if err != nil {
		return err
	}
	// At its own pace, a replay would read too slowly for the server.
	content, err := receive(response)
	if err != nil {
		return err
	}
	defer content.Close()
	return play(query.Recording{
		Status: job.Status(response.Header.Get("Sandtrail-Status")), Started: response.Header.Get("Sandtrail-Started") == "true",
		Events: readLines[job.Event](io.NewSectionReader(content, 0, content.Size())),
	})
}

// receive reads a whole response, and closes it. The caller must close the spool.
func receive(response *apiclient.Response) (*spool.Spool, error) {
	defer response.Close()
	content := spool.New("", maxResponseInMemory)
	if _, err := spool.Copy(content, response); err != nil {
		content.Close()
		return nil, cutShort(err)
	}
	return content, nil
}

func (r remote) rerun(ctx context.Context, id job.ID, secrets map[string]string) (rerun.Comparison, error) {
	return call[rerun.Comparison](ctx, r, http.MethodPost, "jobs/"+id.String()+"/rerun", apiclient.JSON(map[string]map[string]string{"secrets": secrets}))
}

func cursorOf(response *apiclient.Response) (query.Cursor, error) {
	return query.ParseCursor(cmp.Or(response.Header.Get("Sandtrail-Cursor"), query.LogStart.String()))
}

func (r remote) copyRows(ctx context.Context, path string, q url.Values, out io.Writer) (query.Cursor, error) {
	response, err := r.get(ctx, path, q)
	if err != nil {
		return query.Cursor{}, err
	}
	defer response.Close()
	if _, err := io.Copy(out, response); err != nil {
		return query.Cursor{}, cutShort(err)
	}
	return cursorOf(response)
}

func (r remote) export(ctx context.Context, e query.Export, out io.Writer) (query.Cursor, error) {
	return r.copyRows(ctx, "export/"+string(e.View), e.Query(), out)
}

func (r remote) exportWithManifest(ctx context.Context, e query.Export, out io.Writer) (next query.Cursor, _ []byte, err error) {
	q := e.Query()
	q.Set("manifest", "true")
	response, err := r.get(ctx, "export/"+string(e.View), q)
	if err != nil {
		return next, nil, err
	}
	content, err := receive(response)
	if err != nil {
		return next, nil, err
	}
	defer content.Close()
	archive, err := zip.NewReader(content, content.Size())
	if err != nil || len(archive.File) != 2 {
		return next, nil, fmt.Errorf("%s did not send an archive of the rows and their manifest", r.api.URL)
	}
	manifest, err := fs.ReadFile(archive, "manifest.json")
	if err != nil {
		return next, nil, err
	}
	rows, err := archive.File[0].Open()
	if err != nil {
		return next, nil, err
	}
	defer rows.Close()
	if _, err := io.Copy(out, rows); err != nil { //nolint:gosec // An export has no bound.
		return next, nil, err
	}
	next, err = cursorOf(response)
	return next, manifest, err
}

func (r remote) nextEvents(ctx context.Context, e query.Export, out io.Writer) (query.Cursor, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	q := e.Query()
	q.Set("wait", followWait)
	return r.copyRows(ctx, "events", q, out)
}

func (r remote) erase(ctx context.Context, order erasure.EraseOrder) (erasure.Report, error) {
	answer, err := call[struct {
		erasure.Report
		Error string
	}](ctx, r, http.MethodPost, "erasures", apiclient.JSON(order))
	if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer.Report, err
}

func (r remote) hold(ctx context.Context, order erasure.HoldOrder) (erasure.HoldReport, error) {
	return call[erasure.HoldReport](ctx, r, http.MethodPost, "holds", apiclient.JSON(order))
}

func (r remote) purge(ctx context.Context, order erasure.PurgeOrder, each func(erasure.Removal) error) error {
	response, err := r.api.Open(ctx, http.MethodPost, "/v1/audit/purges", apiclient.JSON(order))
	if err != nil {
		return err
	}
	defer response.Close()
	for removal, err := range readLines[erasure.Removal](response) {
		if err != nil {
			return err
		} else if err := each(removal); err != nil {
			return err
		}
	}
	return nil
}

func (r remote) retention(ctx context.Context, tenant string) ([]retention.Policy, error) {
	list, err := call[struct{ Policies []retention.Policy }](ctx, r, http.MethodGet, "retention?tenant="+url.QueryEscape(tenant), nil)
	return list.Policies, err
}

func (r remote) setRetention(ctx context.Context, tenant string, change retention.Change) (retention.Policy, error) {
	return call[retention.Policy](ctx, r, http.MethodPut, "retention/"+url.PathEscape(tenant), apiclient.JSON(change))
}

func (r remote) unsetRetention(ctx context.Context, tenant string) error {
	response, err := r.api.Open(ctx, http.MethodDelete, "/v1/audit/retention/"+url.PathEscape(tenant), nil)
	if err != nil {
		return err
	}
	return response.Close()
}
