package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

// JSONLines returns an encoder that writes one value a line.
func JSONLines(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}

// Table prints aligned columns to standard output. It escapes every cell.
type Table struct{ out *tabwriter.Writer }

// NewTable starts a table, with a heading if any is given.
func NewTable(heading ...string) Table {
	t := Table{tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	if len(heading) > 0 {
		t.Row(heading...)
	}
	return t
}

// Row adds a row.
func (t Table) Row(cells ...string) {
	plain := make([]string, len(cells))
	for i, cell := range cells {
		plain[i] = escape.Text(cell)
	}
	fmt.Fprintln(t.out, strings.Join(plain, "\t"))
}

// Flush prints the rows.
func (t Table) Flush() error { return t.out.Flush() }

// List prints rows as JSON Lines, or as a table of their cells.
func List[T any](rows []T, asJSON bool, heading []string, cells func(T) []string) error {
	if asJSON {
		encoder := JSONLines(os.Stdout)
		for _, row := range rows {
			if err := encoder.Encode(row); err != nil {
				return err
			}
		}
		return nil
	}
	table := NewTable(heading...)
	for _, row := range rows {
		table.Row(cells(row)...)
	}
	return table.Flush()
}

// IsTerminal reports whether a person is likely to be at the other end of a file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Progress returns a bar on standard error, which stays hidden unless that is a terminal.
func Progress(total int, what string) *progressbar.ProgressBar {
	return progressbar.NewOptions(total,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(IsTerminal(os.Stderr)),
		progressbar.OptionSetItsString(what), progressbar.OptionShowIts(), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(25), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true), progressbar.OptionClearOnFinish())
}

// FormatExitCode returns an exit code as text, or "" if there is none.
func FormatExitCode(code *int) string {
	if code == nil {
		return ""
	}
	return strconv.Itoa(*code)
}
