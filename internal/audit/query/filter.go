// Package query reads the audit record: it searches jobs and security events, shows timelines and exports views.
package query

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
	"github.com/sandtrail/sandtrail/job"
)

// Statuses lists every status that a job can have.
var Statuses = []job.Status{
	job.Queued, job.Running, job.Succeeded, job.Failed, job.TimedOut, job.OutOfMemory, job.OutputLimit,
	job.CompileFailed, job.SetupFailed, job.Cancelled, job.Rejected, job.Error,
}

var hashPattern = regexp.MustCompile(`^[0-9a-f]{8,64}$`)

// Filter selects the jobs that match all of its fields that are set.
type Filter struct {
	IDs []job.ID
	// Since and Until bound the time of submission. Until is not included.
	Since, Until  time.Time
	Tenant, Actor string
	// Workspace is a name. It matches the jobs of every workspace that has had it.
	Workspace string
	Batch     job.ID
	Statuses  []job.Status
	Labels    map[string]string
	// Hash is the SHA-256 of the code or of any other file, or its beginning, as ParseHash gives it.
	Hash string
	// Event is a kind of event, or a type of security event.
	Event string
	// Destination is a host that a job reached or was refused, as ParseDestination gives it.
	Destination string
}

// ParseHash reads a SHA-256 in hex, or its first eight digits or more.
func ParseHash(text string) (string, error) {
	hash := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:")
	if !hashPattern.MatchString(hash) {
		return "", fmt.Errorf("%.80q is not a SHA-256: give 8 to 64 hex digits", text)
	}
	return hash, nil
}

// ParseDestination reads a host's name, a *.suffix, an address, or a URL that holds one.
func ParseDestination(text string) (string, error) {
	text = strings.TrimSpace(text)
	if parsed, err := url.Parse(text); err == nil && parsed.Host != "" {
		text = parsed.Hostname()
	}
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().String(), nil
	}
	rest, _ := strings.CutPrefix(text, "*.")
	name, err := hostrule.Normalise(rest)
	if err != nil {
		return "", fmt.Errorf("%.80q is not a host's name, a *.suffix or an address", text)
	}
	return text[:len(text)-len(rest)] + name, nil
}

// ParseName reads the name of a status or an event in any letter case, with hyphens or underscores.
func ParseName(text string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(text)))
}

// ParseStatus reads one of Statuses.
func ParseStatus(text string) (job.Status, error) {
	status := job.Status(ParseName(text))
	if !slices.Contains(Statuses, status) {
		return "", fmt.Errorf("%.40q is not a status; there are %s", text, Statuses)
	}
	return status, nil
}

// condition is one part of a filter, as SQL on audit.jobs.
type condition struct {
	given     bool
	name, sql string
}

func (f Filter) conditions() []condition {
	return slices.DeleteFunc([]condition{
		{f.IDs != nil, "id", "job_id = ANY (@ids)"},
		{!f.Since.IsZero(), "since", "submitted_at >= @since"},
		{!f.Until.IsZero(), "until", "submitted_at < @until"},
		{f.Tenant != "", "tenant", "tenant = @tenant"},
		{f.Actor != "", "actor", "actor = @actor"},
		{f.Workspace != "", "workspace", "workspace = @workspace"},
		{!f.Batch.IsZero(), "batch", "batch = @batch"},
		{len(f.Statuses) > 0, "status", "status = ANY (@statuses)"},
		{len(f.Labels) > 0, "label", "labels @> @labels"},
		{f.Hash != "", "hash", "job_id IN (SELECT job_id FROM audit.files WHERE sha256 BETWEEN @hash AND @hash_end)"},
		{f.Event != "", "event", `job_id IN (SELECT job_id FROM audit.events WHERE kind = @event
			UNION ALL SELECT job_id FROM audit.events WHERE kind = 'security' AND type = @event)`},
		// Reversed, a suffix becomes a prefix, which an index can find. The slash ends the range because it sorts just
		// after a dot.
		{strings.HasPrefix(f.Destination, "*."), "destination", `job_id IN (SELECT job_id FROM audit.network_log
			WHERE reverse(destination) > reverse(substr(@destination, 2)) AND reverse(destination) < reverse(substr(@destination, 3)) || '/')`},
		{f.Destination != "" && f.Destination[0] != '*', "destination", `job_id IN (SELECT job_id FROM audit.network_log
			WHERE reverse(destination) = reverse(@destination) OR address = @destination)`},
	}, func(c condition) bool { return !c.given })
}

// Empty reports whether the filter matches every job.
func (f Filter) Empty() bool { return len(f.conditions()) == 0 }

// OnlyIDs reports whether the filter names jobs by their ids and has no other condition.
func (f Filter) OnlyIDs() bool { return f.IDs != nil && len(f.conditions()) == 1 }

// Where is the filter as a condition on audit.jobs, whose parameters are args.
func (f Filter) Where() string {
	sql := "true"
	for _, c := range f.conditions() {
		sql += " AND " + c.sql
	}
	return sql
}

// Args returns the values of the named parameters in Where.
func (f Filter) Args() pgx.NamedArgs {
	return pgx.NamedArgs{
		"ids": f.IDs, "since": f.Since, "until": f.Until, "tenant": f.Tenant, "actor": f.Actor, "batch": f.Batch,
		"statuses": f.Statuses, "labels": f.Labels, "event": f.Event, "destination": f.Destination,
		"workspace": f.Workspace, "hash": f.Hash, "hash_end": f.Hash + strings.Repeat("f", max(64-len(f.Hash), 0)),
	}
}
