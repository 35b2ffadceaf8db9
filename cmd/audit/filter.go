package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/erasure"
	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/lib/timespan"
	"github.com/sandtrail/sandtrail/job"
)

// singleValueFlag adds a flag that rejects an empty or repeated value. If those were ignored, an unset shell variable
// could widen an erasure.
func singleValueFlag(command *cobra.Command, name, usage string, set func(string) error) {
	given := false
	command.Flags().Func(name, usage, func(text string) error {
		if strings.TrimSpace(text) == "" {
			return errors.New("it must not be empty")
		} else if given {
			return errors.New("it can be given only once")
		}
		given = true
		return set(text)
	})
}

func storeIn(value *string) func(string) error {
	return func(text string) error { *value = text; return nil }
}

func pointTo(value **string) func(string) error {
	return func(text string) error { *value = &text; return nil }
}

// addSelectors adds the flags that select jobs by tenant, actor, batch, workspace or label.
func addSelectors(command *cobra.Command, s *erasure.Selection) {
	singleValueFlag(command, "tenant", "only jobs of the tenant with this `name`", pointTo(&s.Tenant))
	singleValueFlag(command, "actor", "jobs that the actor with this `name` submitted", pointTo(&s.Actor))
	singleValueFlag(command, "batch", "jobs of the batch with this `id`", pointTo(&s.Batch))
	singleValueFlag(command, "workspace", "jobs in a workspace with this `name`", pointTo(&s.Workspace))
	addLabelFlag(command, &s.Labels)
}

func addLabelFlag(command *cobra.Command, labels *map[string]string) {
	command.Flags().Func("label", "jobs with this label, as `NAME=VALUE`; repeat it to ask for several at once", func(text string) error {
		name, _, _ := strings.Cut(text, "=")
		if _, given := (*labels)[name]; given {
			return errors.New("a job has only one value for each label")
		}
		return cli.Pairs{Into: labels}.Set(text)
	})
}

// addFilters adds the flags for searching. One that is repeated matches any of its values.
func addFilters(command *cobra.Command) *query.Filter {
	f := new(query.Filter)
	addLabelFlag(command, &f.Labels)
	addPeriodFlags(command, &f.Since, &f.Until)
	for _, c := range query.Criteria {
		command.Flags().Func(strings.ReplaceAll(string(c.Field), "_", "-"), c.Usage, func(text string) error { return f.Add(c.Field, text) })
	}
	cli.Choices(command, "status", names(query.Statuses)...)
	return f
}

func addPeriodFlags(command *cobra.Command, since, until *time.Time) {
	singleValueFlag(command, "since", `from this `+"`date`"+` on, in UTC: 2026-03-01, "1 March 2026 14:00", yesterday, 7d`, func(text string) error {
		span, err := timespan.Parse(text, time.Now())
		*since = span.Start
		return err
	})
	singleValueFlag(command, "until", "up to this `date`; a day or a month is included whole", func(text string) error {
		span, err := timespan.Parse(text, time.Now())
		*until = span.End
		return err
	})
	command.PreRunE = func(*cobra.Command, []string) error {
		if !until.IsZero() && until.Before(*since) {
			return errors.New("--until is before --since")
		}
		return nil
	}
}

// addWhatFlag refuses an unknown kind, since an empty list would pass for an answer.
func addWhatFlag[T ~string](command *cobra.Command, what *T, kinds []T) {
	singleValueFlag(command, "what", fmt.Sprintf("only rows of this `kind`, such as %s", kinds[0]), func(text string) error {
		if *what = T(query.ParseName(text)); !slices.Contains(kinds, *what) {
			return fmt.Errorf("it is not one of %s", kinds)
		}
		return nil
	})
	cli.Choices(command, "what", names(kinds)...)
}

func names[T ~string](values []T) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = string(value)
	}
	return all
}

func parseIDs(args []string) (ids []job.ID, err error) {
	for _, arg := range args {
		id, err := job.ParseID(arg)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}
