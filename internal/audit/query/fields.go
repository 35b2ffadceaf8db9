package query

import (
	"fmt"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
	"github.com/sandtrail/sandtrail/job"
)

// Field is something about a job for which a search can give several values. A job must match one of them.
type Field string

// The fields, by their names in a URL.
const (
	ByID          Field = "id"
	ByTenant      Field = "tenant"
	ByActor       Field = "actor"
	ByKey         Field = "key_id"
	ByWorkspace   Field = "workspace"
	ByBatch       Field = "batch"
	ByRuntime     Field = "runtime"
	ByStatus      Field = "status"
	ByCode        Field = "code"
	ByHash        Field = "hash"
	ByEvent       Field = "event"
	ByDestination Field = "destination"
)

// Criterion says how to search by a field.
type Criterion struct {
	Field Field
	// Usage has the name of its value in backquotes.
	Usage string
	parse func(text string) (string, error)
	// selectJobs returns a query for the ids of the jobs that match one value, which is in the parameter $. If it is
	// nil, the field is a column of audit.jobs.
	selectJobs func(value string) string
}

// Criteria has every field.
var Criteria = []Criterion{
	{ByID, "the job with this `id`; its last 8 digits will do", parseID, selectByID},
	{ByTenant, "jobs of the tenant with this `name`", asGiven, nil},
	{ByActor, "jobs that the actor with this `name` submitted", asGiven, nil},
	{ByKey, "jobs submitted with the API key that has this `id`", asGiven, nil},
	{ByWorkspace, "jobs in a workspace with this `name`", asGiven, nil},
	{ByBatch, "jobs of the batch with this `id`; its last 8 digits will do", parseID, selectByBatch},
	{ByRuntime, "jobs in the runtime with this `name`", asGiven, nil},
	{ByStatus, "jobs with any of these comma-separated `statuses`", parseStatus, nil},
	{ByCode, "jobs that ran the code with this `SHA-256`; its first 8 digits will do", parseHash,
		func(string) string { return selectByHash + " AND role IN ('code', 'setup', 'checker')" }},
	{ByHash, "jobs whose code or any other file has this `SHA-256`; its first 8 digits will do", parseHash, func(string) string { return selectByHash }},
	{ByEvent, "jobs with an event of this `type`, such as lost, erased, security or limit_exceeded", parseEvent, func(string) string { return selectByEvent }},
	{ByDestination, "jobs that reached or were refused this `host`: a name, *.suffix or address", parseDestination, selectByDestination},
}

const (
	selectByHash  = "SELECT job_id FROM audit.files WHERE sha256 BETWEEN $ AND rpad($, 64, 'f')"
	selectByEvent = "SELECT job_id FROM audit.events WHERE kind = $ UNION ALL SELECT job_id FROM audit.events WHERE kind = 'security' AND type = $"
)

func selectByID(value string) string {
	if strings.Contains(value, "-") {
		return "SELECT $::uuid"
	}
	return "SELECT job_id FROM audit.jobs WHERE replace(job_id::text, '-', '') LIKE '%' || $"
}

func selectByBatch(value string) string {
	if strings.Contains(value, "-") {
		return "SELECT job_id FROM audit.jobs WHERE batch = $::uuid"
	}
	return "SELECT job_id FROM audit.jobs WHERE replace(batch::text, '-', '') LIKE '%' || $"
}

func selectByDestination(value string) string {
	if !strings.HasPrefix(value, "*.") {
		return "SELECT job_id FROM audit.network_log WHERE reverse(destination) = reverse($) OR address = $"
	}
	// Reversed, a suffix becomes a prefix, which an index can find. The slash ends the range because it sorts just after
	// a dot.
	return "SELECT job_id FROM audit.network_log WHERE reverse(destination) > reverse(substr($, 2)) AND reverse(destination) < reverse(substr($, 3)) || '/'"
}

// Statuses lists every status that a job can have.
var Statuses = []job.Status{
	job.Queued, job.Running, job.Succeeded, job.Failed, job.TimedOut, job.OutOfMemory, job.OutputLimit,
	job.CompileFailed, job.SetupFailed, job.Cancelled, job.Rejected, job.Error,
}

var (
	hashPattern    = regexp.MustCompile(`^[0-9a-f]{8,64}$`)
	shortIDPattern = regexp.MustCompile(`^[0-9a-f]{8,32}$`)
)

func asGiven(text string) (string, error) { return text, nil }

func parseEvent(text string) (string, error) { return ParseName(text), nil }

func parseID(text string) (string, error) {
	if id, err := job.ParseID(text); err == nil {
		return id.String(), nil
	}
	digits := strings.ReplaceAll(strings.ToLower(strings.Trim(text, " …")), "-", "")
	if !shortIDPattern.MatchString(digits) {
		return "", fmt.Errorf("%.80q is not an id, or its last 8 digits or more", text)
	}
	return digits, nil
}

func parseHash(text string) (string, error) {
	hash := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:")
	if !hashPattern.MatchString(hash) {
		return "", fmt.Errorf("%.80q is not a SHA-256: give 8 to 64 hex digits", text)
	}
	return hash, nil
}

// parseDestination reads a host's name, a *.suffix, an address, or a URL that holds one.
func parseDestination(text string) (string, error) {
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

func parseStatus(text string) (string, error) {
	status, err := ParseStatus(text)
	return string(status), err
}
