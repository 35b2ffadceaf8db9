// Package query reads the audit record: it searches jobs and security events, shows timelines and exports views.
package query

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

const maxValues = 100

// Filter selects the jobs that match all of its parts that are set.
type Filter struct {
	IDs []job.ID
	// Since and Until bound the time of submission. Until is not included.
	Since, Until time.Time
	// Tenant confines the filter, whatever Any has.
	Tenant string
	Labels map[string]string
	// Any has the values that Add has read.
	Any map[Field][]string
}

// Add reads another value that a field may have.
func (f *Filter) Add(field Field, text string) error {
	texts := []string{text}
	if field == ByStatus {
		texts = strings.Split(text, ",")
	}
	criterion := Criteria[slices.IndexFunc(Criteria, func(c Criterion) bool { return c.Field == field })]
	for _, text := range texts {
		value, err := criterion.parse(text)
		switch {
		case strings.TrimSpace(text) == "":
			return errors.New("it must not be empty")
		case err != nil:
			return err
		case len(f.Any[field]) == maxValues:
			return fmt.Errorf("it can have at most %d values", maxValues)
		case f.Any == nil:
			f.Any = map[Field][]string{}
		}
		f.Any[field] = append(f.Any[field], value)
	}
	return nil
}

// Without returns a copy of the filter that lacks some fields.
func (f Filter) Without(fields ...Field) Filter {
	f.Any = maps.Clone(f.Any)
	for _, field := range fields {
		delete(f.Any, field)
	}
	return f
}

// condition is one part of a filter, as SQL.
type condition struct {
	given     bool
	name, sql string
}

func (f Filter) conditions() []condition {
	all := []condition{
		{f.IDs != nil, "id", "job_id = ANY (@ids)"},
		{!f.Since.IsZero(), "since", "submitted_at >= @since"},
		{!f.Until.IsZero(), "until", "submitted_at < @until"},
		{f.Tenant != "", "tenant", "tenant = @tenant"},
		{len(f.Labels) > 0, "label", "labels @> @labels"},
	}
	for _, c := range Criteria {
		sql := fmt.Sprintf("%s IN (%s)", c.Field, f.parameters(c.Field))
		if c.selectJobs != nil {
			var selects []string
			for i, value := range f.Any[c.Field] {
				selects = append(selects, strings.ReplaceAll(c.selectJobs(value), "$", "@"+parameter(c.Field, i)))
			}
			sql = "job_id IN (" + strings.Join(selects, " UNION ALL ") + ")"
		}
		all = append(all, condition{len(f.Any[c.Field]) > 0, string(c.Field), sql})
	}
	return slices.DeleteFunc(all, func(c condition) bool { return !c.given })
}

func parameter(field Field, position int) string { return fmt.Sprint(field, "_", position) }

// parameters returns those of a field's values, as a list for IN.
func (f Filter) parameters(field Field) string {
	var names []string
	for i := range f.Any[field] {
		names = append(names, "@"+parameter(field, i))
	}
	return strings.Join(names, ", ")
}

// Empty reports whether the filter matches every job.
func (f Filter) Empty() bool { return len(f.conditions()) == 0 }

// OnlyIDs reports whether the filter names jobs by their ids and has no other condition.
func (f Filter) OnlyIDs() bool { return f.IDs != nil && len(f.conditions()) == 1 }

// Where is the filter as a condition on audit.jobs, whose parameters are Args.
func (f Filter) Where() string { return where(f.conditions()) }

func where(conditions []condition) string {
	sql := "true"
	for _, c := range conditions {
		if c.given {
			sql += " AND " + c.sql
		}
	}
	return sql
}

// Args returns the values of the named parameters in Where.
func (f Filter) Args() pgx.NamedArgs {
	args := pgx.NamedArgs{"ids": f.IDs, "since": f.Since, "until": f.Until, "tenant": f.Tenant, "labels": f.Labels}
	for field, values := range f.Any {
		for i, value := range values {
			args[parameter(field, i)] = value
		}
	}
	return args
}

// Query returns the filter as the HTTP API takes it.
func (f Filter) Query() url.Values {
	query := periodQuery(f.Since, f.Until)
	for field, values := range f.Any {
		query[string(field)] = slices.Clone(values)
	}
	for _, id := range f.IDs {
		query.Add(string(ByID), id.String())
	}
	for _, name := range slices.Sorted(maps.Keys(f.Labels)) {
		query.Add("label", name+"="+f.Labels[name])
	}
	setIfGiven(query, string(ByTenant), f.Tenant)
	return query
}

func periodQuery(since, until time.Time) url.Values {
	query := url.Values{}
	for name, bound := range map[string]time.Time{"since": since, "until": until} {
		if !bound.IsZero() {
			query.Set(name, bound.UTC().Format(time.RFC3339Nano))
		}
	}
	return query
}

func setIfGiven(query url.Values, name, value string) {
	if value != "" {
		query.Set(name, value)
	}
}
