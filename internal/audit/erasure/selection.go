package erasure

import (
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/job"
)

// Selection names the jobs to erase or hold: those that match all that it gives. Its names are pointers so that an empty one
// can be refused, where leaving it out would widen the selection.
type Selection struct {
	IDs       []job.ID          `json:"ids,omitzero"`
	Tenant    *string           `json:"tenant,omitempty"`
	Actor     *string           `json:"actor,omitempty"`
	Batch     *string           `json:"batch,omitempty"`
	Workspace *string           `json:"workspace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// Filter checks the selection.
func (s Selection) Filter() (query.Filter, error) {
	f := query.Filter{IDs: s.IDs, Labels: s.Labels}
	for field, value := range map[query.Field]*string{query.ByTenant: s.Tenant, query.ByActor: s.Actor, query.ByBatch: s.Batch, query.ByWorkspace: s.Workspace} {
		if value == nil {
			continue
		} else if err := f.Add(field, *value); err != nil {
			return f, &job.FieldError{Field: string(field), Reason: err.Error()}
		}
	}
	if s.Batch != nil {
		if _, err := job.ParseID(*s.Batch); err != nil { // A short id may be that of several batches.
			return f, &job.FieldError{Field: string(query.ByBatch), Reason: err.Error()}
		}
	}
	if s.Tenant != nil {
		f.Tenant = *s.Tenant
		delete(f.Any, query.ByTenant)
	}
	return f, nil
}
