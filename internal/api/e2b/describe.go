package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const (
	defaultPage, maxPage = 100, 1000
	nextPageHeader       = "X-Next-Token"
)

type description struct {
	connection
	State      store.SandboxState `json:"state"`
	StartedAt  time.Time          `json:"startedAt"`
	EndAt      time.Time          `json:"endAt"`
	CPUCount   int                `json:"cpuCount"`
	MemoryMB   int64              `json:"memoryMB"`
	DiskSizeMB int64              `json:"diskSizeMB"`
	Metadata   map[string]string  `json:"metadata,omitempty"`
	Internet   *bool              `json:"allowInternetAccess,omitempty"`
	Network    json.RawMessage    `json:"network,omitempty"`
	Lifecycle  lifecycle          `json:"lifecycle"`
	// These are null, since a paused sandbox is kept until it is killed.
	PausedRetention *seconds   `json:"pausedRetentionSeconds"`
	ExpiresAt       *time.Time `json:"expiresAt"`
}

type lifecycle struct {
	AutoResume bool   `json:"autoResume"`
	OnTimeout  string `json:"onTimeout"`
}

func (s *Server) descriptionOf(b store.Sandbox) description {
	d := description{
		connection: s.connectionTo(b.ID, b.Settings.Template), State: shownState(b), StartedAt: b.StartedAt.UTC(), EndAt: b.EndAt.UTC(),
		CPUCount: int(math.Ceil(b.Limits.CPUs)), MemoryMB: int64(b.Limits.Memory / job.MiB), DiskSizeMB: int64(b.Limits.Disk / job.MiB),
		Metadata: b.Settings.Metadata, Internet: b.Settings.Internet, Network: b.Settings.Network, Lifecycle: lifecycle{b.Settings.AutoResume, "kill"},
	}
	if b.Settings.AutoPause {
		d.Lifecycle.OnTimeout = "pause"
	}
	return d
}

func describe(_ context.Context, c *call) error {
	return respond(c, http.StatusOK, c.server.descriptionOf(c.sandbox))
}

func list(ctx context.Context, c *call) error {
	return c.listSandboxes(ctx, "running,paused")
}

func listRunning(ctx context.Context, c *call) error { return c.listSandboxes(ctx, "running") }

func (c *call) listSandboxes(ctx context.Context, defaultStates string) error {
	query, err := c.query("metadata", "state", "startedAfter", "template", "order", "limit", "nextToken")
	if err != nil {
		return err
	}
	filter, err := parseFilter(query, defaultStates)
	if err != nil {
		return err
	}
	limit := filter.Limit
	filter.Limit++
	found, err := c.server.Store.Sandboxes(ctx, c.by.Tenant, filter)
	if err != nil {
		return err
	} else if len(found) > limit {
		found = found[:limit]
		c.Header().Set(nextPageHeader, fmt.Sprint(found[limit-1].StartedAt.UnixMicro(), "-", found[limit-1].ID))
	}
	page := make([]description, len(found))
	for i, sandbox := range found {
		page[i] = c.server.descriptionOf(sandbox)
	}
	return respond(c, http.StatusOK, page)
}

func parseFilter(query url.Values, defaultStates string) (f store.SandboxFilter, err error) {
	f.Template, f.OldestFirst = query.Get("template"), query.Get("order") == "asc"
	if order := query.Get("order"); order != "" && order != "asc" && order != "desc" {
		return f, invalid("order must be asc or desc")
	}
	for name := range strings.SplitSeq(cmp.Or(strings.Join(query["state"], ","), defaultStates), ",") {
		state := store.SandboxState(name)
		if f.States = append(f.States, state); state != store.SandboxRunning && state != store.SandboxPaused {
			return f, invalid("state must be running or paused, not %.40q", name)
		}
	}
	if text := query.Get("startedAfter"); text != "" && f.StartedAfter.UnmarshalText([]byte(text)) != nil {
		return f, invalid("startedAfter: %.40q is not a time as in RFC 3339", text)
	}
	if token := query.Get("nextToken"); token != "" {
		start, id, _ := strings.Cut(token, "-")
		microseconds, err := strconv.ParseUint(start, 10, 56)
		if f.LastStart, f.LastID = time.UnixMicro(int64(microseconds)), id; err != nil || id == "" {
			return f, invalid("nextToken is not that of an earlier page")
		}
	}
	if f.Metadata, err = parseMetadata(query.Get("metadata")); err != nil {
		return f, invalid("metadata cannot be read: %v", err)
	}
	f.Limit, err = parseLimit(query)
	return f, err
}

// parseMetadata reads a query whose names and values were escaped once more before they were put in it.
func parseMetadata(text string) (map[string]string, error) {
	pairs, err := url.ParseQuery(text)
	metadata := map[string]string{}
	for escaped := range pairs {
		name, nameErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		metadata[name], err = value, errors.Join(err, nameErr, valueErr)
	}
	return metadata, err
}

func parseLimit(query url.Values) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPage)))
	if err != nil || limit < 1 || limit > maxPage {
		return 0, invalid("limit must be from 1 to %d", maxPage)
	}
	return limit, nil
}

type metric struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      int       `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       int64     `json:"memUsed"`
	MemTotal      int64     `json:"memTotal"`
	// MemCache is always 0, since MemUsed leaves the cache out.
	MemCache  int64 `json:"memCache"`
	DiskUsed  int64 `json:"diskUsed"`
	DiskTotal int64 `json:"diskTotal"`
}

// measure answers with one sample, taken now, if now is within the range. No history is kept.
func measure(ctx context.Context, c *call) error {
	query, err := c.query("start", "end")
	if err != nil {
		return err
	}
	now, limits := time.Now().UTC(), c.sandbox.Limits
	start, startErr := strconv.ParseInt(cmp.Or(query.Get("start"), "0"), 10, 64)
	end, endErr := strconv.ParseInt(cmp.Or(query.Get("end"), fmt.Sprint(now.Unix())), 10, 64)
	if startErr != nil || endErr != nil {
		return invalid("start and end must be seconds since 1970")
	} else if c.sandbox.State != store.SandboxRunning || now.Unix() < start || now.Unix() > end {
		return respond(c, http.StatusOK, []metric{})
	}
	usage, err := c.usage(ctx)
	if err != nil {
		return err
	}
	return respond(c, http.StatusOK, []metric{{
		Timestamp: now, TimestampUnix: now.Unix(), CPUCount: int(math.Ceil(limits.CPUs)), CPUUsedPct: min(100, 100*usage.CPUs/limits.CPUs),
		MemUsed: usage.Memory, MemTotal: int64(limits.Memory), DiskUsed: usage.DiskUsed, DiskTotal: int64(limits.Disk),
	}})
}
