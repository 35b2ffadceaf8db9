package e2b

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/job"
)

// cellLine is one line of the answer to /execute. Its Type says which fields it has.
type cellLine struct {
	Type string `json:"type"`
	// Text is a piece of output, or the text form of a result. Timestamp is in nanoseconds.
	Text      *string `json:"text,omitempty"`
	Timestamp int64   `json:"timestamp,omitempty"`

	Main     *bool           `json:"is_main_result,omitempty"`
	HTML     string          `json:"html,omitempty"`
	Markdown string          `json:"markdown,omitempty"`
	LaTeX    string          `json:"latex,omitempty"`
	SVG      string          `json:"svg,omitempty"`
	PNG      []byte          `json:"png,omitempty"`
	JPEG     []byte          `json:"jpeg,omitempty"`
	PDF      []byte          `json:"pdf,omitempty"`
	JSON     json.RawMessage `json:"json,omitempty"`
	Data     json.RawMessage `json:"data,omitempty"`

	*job.CellError
	ExecutionCount int `json:"execution_count,omitempty"`
}

// cellWriter answers /execute.
type cellWriter struct {
	encoder *json.Encoder
	flusher http.Flusher
	// streams hold back the part of a character with which an event ends. at is the time of the latest event.
	streams map[job.Stream]io.WriteCloser
	at      time.Time
}

func newCellWriter(encoder *json.Encoder, flusher http.Flusher) *cellWriter {
	w := &cellWriter{encoder: encoder, flusher: flusher, streams: map[job.Stream]io.WriteCloser{}}
	for _, stream := range []job.Stream{job.Stdout, job.Stderr} {
		w.streams[stream] = transform.NewWriter(textLines{w, stream}, unicode.UTF8.NewDecoder())
	}
	return w
}

// textLines makes a line of each write.
type textLines struct {
	*cellWriter
	stream job.Stream
}

func (l textLines) Write(text []byte) (int, error) {
	if len(text) == 0 {
		return 0, nil
	}
	return len(text), l.encoder.Encode(cellLine{Type: string(l.stream), Text: new(string(text)), Timestamp: l.at.UnixNano()})
}

func (w *cellWriter) output(event job.Event) (err error) {
	if stream := w.streams[event.Stream]; stream != nil && event.Phase == job.PhaseRun {
		w.at = event.Time
		_, err = stream.Write(event.Data)
		w.flusher.Flush()
	}
	return err
}

// finish sends what the cell displayed. A cell that a limit has stopped gets an error with the name of its status.
func (w *cellWriter) finish(result job.Result) error {
	cell := cmp.Or(result.Cell, &job.CellResult{})
	err := cmp.Or(w.streams[job.Stdout].Close(), w.streams[job.Stderr].Close())
	send := func(line cellLine) { err = cmp.Or(err, w.encoder.Encode(line)) }
	if cell.ExecutionCount > 0 {
		send(cellLine{Type: "number_of_executions", ExecutionCount: cell.ExecutionCount})
	}
	for _, o := range cell.Outputs {
		send(cellLine{
			Type: "result", Main: &o.Main, Text: new(unquote(o.Text)), HTML: o.HTML, Markdown: o.Markdown, LaTeX: o.LaTeX, SVG: o.SVG,
			PNG: o.PNG, JPEG: o.JPEG, PDF: o.PDF, JSON: o.JSON, Data: columnsOf(o.Table),
		})
		if t := o.Table; t != nil && len(t.Rows) < t.TotalRows {
			note := fmt.Sprintf("[the data of a table has only the first %d of its %d rows]\n", len(t.Rows), t.TotalRows)
			send(cellLine{Type: string(job.Stderr), Text: &note, Timestamp: result.FinishedAt.UnixNano()})
		}
	}
	if result.Status != job.Succeeded {
		send(cellLine{Type: "error", CellError: cmp.Or(cell.Error, &job.CellError{Name: string(result.Status), Value: result.Message})})
	}
	return err
}

// unquote drops the quotes of a string's representation, as E2B does.
func unquote(text string) string {
	for _, quote := range []string{`'`, `"`} {
		if len(text) > 1 && strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) {
			return text[1 : len(text)-1]
		}
	}
	return text
}

// columnsOf returns a table as an object that has a list for each column, in the columns' order.
func columnsOf(table *job.Table) json.RawMessage {
	if table == nil {
		return nil
	}
	members := make([]string, len(table.Columns))
	for i, name := range table.Columns {
		values := []json.RawMessage{}
		for _, row := range table.Rows {
			if i < len(row) {
				values = append(values, row[i])
			}
		}
		key, _ := json.Marshal(name)
		list, _ := json.Marshal(values) // Each was decoded.
		members[i] = string(key) + ":" + string(list)
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}
