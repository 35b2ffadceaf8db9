// Package ocsf writes the ledger's events in the Open Cybersecurity Schema Framework.
package ocsf

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/sandtrail/sandtrail/internal/audit/ledger"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// row is what the mapping needs of a row of the export of events.
type row struct {
	LogIndex   int64       `json:"log_index"`
	Kind       ledger.Kind `json:"kind"`
	Job        string      `json:"job_id"`
	Type       string      `json:"type"`
	Actor      string      `json:"actor"`
	JobActor   string      `json:"job_actor"`
	Tenant     string      `json:"tenant"`
	OccurredAt time.Time   `json:"occurred_at"`
	Facts      struct {
		Host     string     `json:"host"`
		Status   job.Status `json:"status"`
		ExitCode *int       `json:"exit_code"`
		Action   string     `json:"action"`
	} `json:"facts"`
	Detail struct {
		KeyID       string             `json:"key_id"`
		Connections []store.Connection `json:"connections"`
	} `json:"detail"`
}

// Write writes a row of the export of events as lines of JSON: one for each of its connections, or else one.
func Write(out io.Writer, exported json.RawMessage) error {
	var r row
	if err := json.Unmarshal(exported, &r); err != nil {
		return fmt.Errorf("read an event: %w", err)
	}
	for _, e := range r.events(exported) {
		e.CategoryUID = int(e.ClassUID) / 1000
		e.TypeUID = int(e.ClassUID)*100 + int(e.ActivityID)
		line, err := json.Marshal(e)
		if err == nil {
			_, err = out.Write(append(escape.JSON(line), '\n'))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r row) events(exported json.RawMessage) []event {
	e := event{
		Time: r.OccurredAt.UnixMilli(), SeverityID: informational, Unmapped: exported,
		Metadata: metadata{
			Version: schemaVersion, Product: product{"Sandtrail", "Sandtrail"}, Profiles: []string{"host"}, UID: fmt.Sprint(r.LogIndex), Sequence: r.LogIndex,
			EventCode: string(r.Kind), TenantUID: r.Tenant, CorrelationUID: r.Job,
		},
		Actor: actor{AppName: "Sandtrail"},
	}
	if name := cmp.Or(r.Actor, r.JobActor); name != "" {
		e.Actor.User = &user{Name: name, CredentialUID: r.Detail.KeyID}
	}
	switch {
	case r.Kind == ledger.Security:
		e.ClassUID, e.ActivityID, e.SeverityID = detectionFinding, create, medium
		e.Finding = &finding{UID: e.Metadata.UID, Title: r.Type}
	case r.Kind == ledger.Started || r.Kind == ledger.Ended || r.Kind == ledger.Lost:
		r.describeProcess(&e)
	case r.Kind == ledger.Network && len(r.Detail.Connections) > 0:
		return r.connections(e)
	default:
		e.ClassUID, e.ActivityID = apiActivity, cmp.Or(apiActivities[r.Kind], other)
		e.API, e.Source = &api{Operation: cmp.Or(r.Type, r.Facts.Action, string(r.Kind))}, &endpoint{Name: "Sandtrail"}
	}
	return []event{e}
}

var apiActivities = map[ledger.Kind]activity{
	ledger.Submitted: create, ledger.Rejected: create,
	ledger.Accessed: read, ledger.Exported: read, ledger.ExportManifest: read,
	ledger.Changed: update, ledger.Held: update, ledger.Released: update, ledger.Cancelled: update,
	ledger.Erased: remove, ledger.Purged: remove,
}

func (r row) describeProcess(e *event) {
	e.ClassUID, e.ActivityID, e.Process, e.ExitCode = processActivity, terminate, &process{UID: r.Job}, r.Facts.ExitCode
	// Only a start names its host.
	e.Device = &device{Name: cmp.Or(r.Facts.Host, "Sandtrail")}
	switch {
	case r.Kind == ledger.Started:
		e.ActivityID = launch
	case r.Facts.Status == job.Succeeded:
		e.StatusID = success
	default:
		e.StatusID, e.StatusCode = failure, cmp.Or(string(r.Facts.Status), string(r.Kind))
	}
}

func (r row) connections(common event) (all []event) {
	for _, c := range r.Detail.Connections {
		e := common
		e.Metadata.UID = fmt.Sprint(r.LogIndex, ".", c.Number)
		e.Unmapped, _ = json.Marshal(c) // It was read from JSON.
		e.ClassUID, e.ActivityID, e.StatusID, e.StatusDetail = networkActivity, open, success, c.Reason
		e.Time, e.Count = c.OpenedAt.UnixMilli(), c.Count
		e.Source, e.Destination = &endpoint{UID: r.Job}, &endpoint{Name: c.Destination, IP: c.Address, Port: c.Port}
		if c.Decision != "allowed" {
			e.ActivityID, e.StatusID, e.SeverityID = refuse, failure, low
		} else if !c.ClosedAt.IsZero() {
			e.ActivityID, e.Time, e.Traffic = closed, c.ClosedAt.UnixMilli(), &traffic{c.BytesIn, c.BytesOut}
		}
		all = append(all, e)
	}
	return all
}
