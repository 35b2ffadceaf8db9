package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/audit/query"
	"github.com/sandtrail/sandtrail/internal/cli"
)

// rowFlags say how the rows of audit.access or audit.changes are listed.
type rowFlags struct {
	limit uint32
	json  bool
}

func addRowFlags(command *cobra.Command, since, until *time.Time) *rowFlags {
	f := new(rowFlags)
	addPeriodFlags(command, since, until)
	command.Flags().Uint32Var(&f.limit, "limit", 100, "most rows to list; 0 for all")
	command.Flags().BoolVar(&f.json, "json", false, "print JSON, one row a line")
	return f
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

func printRows[T any](f *rowFlags, table cli.Table, list func(limit int, each func(T) error) error, cells func(T) []string) error {
	count, most := 0, int(f.limit)
	err := list(most+min(most, 1), func(row T) error {
		if count++; most > 0 && count > most {
			return nil
		} else if f.json {
			return printJSON(row)
		}
		table.Row(cells(row)...)
		return nil
	})
	if err == nil && count > 0 && !f.json {
		err = table.Flush()
	}
	if err == nil && count == 0 {
		cli.Notify("nothing matches")
	} else if most > 0 && count > most {
		cli.Notify("only the newest %d are listed; --limit 0 lists all", most)
	}
	return err
}
