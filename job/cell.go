package job

import (
	"encoding/json"
	"regexp"
)

// MaxCellOutputs bounds the JSON of all that one cell displays.
const MaxCellOutputs = 8 * MiB

var contextName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}$`)

// Cell has a job's code run in an interpreter that stays in its workspace, and keeps its variables.
type Cell struct {
	// Context names the interpreter. It defaults to "default". Cells of one context run one at a time.
	Context string `json:"context,omitempty"`
	// Restart ends the interpreter first, and with it any cell that it is running.
	Restart bool `json:"restart,omitempty"`
}

// CellResult is what a cell returned, beside its standard output and error.
type CellResult struct {
	// ExecutionCount is 1 for the first cell of an interpreter.
	ExecutionCount int          `json:"execution_count"`
	Outputs        []CellOutput `json:"outputs,omitempty"`
	Error          *CellError   `json:"error,omitempty"`
}

// CellOutput is one thing that a cell displayed, in each form that it has.
type CellOutput struct {
	// Main marks the value of the cell's last expression.
	Main     bool            `json:"main,omitempty"`
	Text     string          `json:"text,omitempty"`
	HTML     string          `json:"html,omitempty"`
	Markdown string          `json:"markdown,omitempty"`
	LaTeX    string          `json:"latex,omitempty"`
	SVG      string          `json:"svg,omitempty"`
	PNG      []byte          `json:"png_base64,omitempty"`
	JPEG     []byte          `json:"jpeg_base64,omitempty"`
	PDF      []byte          `json:"pdf_base64,omitempty"`
	JSON     json.RawMessage `json:"json,omitempty"`
	Table    *Table          `json:"table,omitempty"`
}

// Table is a data frame, or its first rows.
type Table struct {
	Columns []string `json:"columns"`
	// Index has the label of each row.
	Index     []json.RawMessage   `json:"index"`
	Rows      [][]json.RawMessage `json:"rows"`
	TotalRows int                 `json:"total_rows"`
}

// CellError is the exception that ended a cell.
type CellError struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

func (j Job) validateCell() error {
	switch {
	case j.Cell == nil:
	case j.Workspace == "":
		return invalid("cell", "needs a workspace")
	case j.Cell.Context != "" && !contextName.MatchString(j.Cell.Context):
		return invalid("cell.context", "%.70q must be at most 64 letters, digits, dots, dashes and underscores", j.Cell.Context)
	case j.Cmd != "" || j.FileName != "" || len(j.Args) > 0 || j.Terminal != Terminal{} || j.Graded():
		return invalid("cell", "goes with code, and not with cmd, file_name, args, terminal, tests or a checker")
	case j.Limits.CPU != 0:
		return invalid("limits.cpu", "cannot be enforced for a cell, whose interpreter outlives it; use limits.wall")
	}
	return nil
}
