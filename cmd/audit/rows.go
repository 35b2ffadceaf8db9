package main

import (
	"github.com/spf13/cobra"

	"github.com/sandtrail/sandtrail/internal/cli"
)

// rowFlags say how jobs, reads or changes are listed.
type rowFlags struct {
	limit uint32
	json  bool
}

func addRowFlags(command *cobra.Command, noun string) *rowFlags {
	f := new(rowFlags)
	command.Flags().Uint32Var(&f.limit, "limit", 100, "most "+noun+"s to list; 0 for all")
	command.Flags().BoolVar(&f.json, "json", false, "print JSON, one "+noun+" a line")
	return f
}

// printRows asks list for one row more than it prints, to learn whether there are more. none is the message if there is no row.
func printRows[T any](f *rowFlags, table cli.Table, none string, list func(limit int, each func(T) error) error, cells func(T) []string) error {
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
		cli.Notify("%s", none)
	} else if most > 0 && count > most {
		cli.Notify("only the newest %d are listed; --limit 0 lists all", most)
	}
	return err
}
