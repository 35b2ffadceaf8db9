package course

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
)

// table is a CSV file that knows where each cell is, so that one can be replaced and every other byte kept.
type table struct {
	text      string
	encoding  encoding.Encoding
	separator rune
	// lossless says that encoding the text gives the file's bytes again.
	lossless bool
	// records leaves out the rows in which every cell is empty.
	records []record
}

type record struct {
	line  int
	cells []string
	// starts has the offset of each cell in the text. end is that of the line break, and next that of the next line.
	starts    []int
	end, next int
}

// cell returns "" for a column that the record or the table lacks.
func (r record) cell(column int) string {
	if column < 0 || column >= len(r.cells) {
		return ""
	}
	return strings.TrimSpace(r.cells[column])
}

// column returns the position of the first of the names that a header has, or -1.
func (r record) column(names ...string) int {
	for _, name := range names {
		if at := slices.IndexFunc(r.cells, func(cell string) bool { return fold(cell) == fold(name) }); at >= 0 {
			return at
		}
	}
	return -1
}

func decodeTable(data []byte) (table, error) {
	// The library looks at only the first KiB, and a roster's first accent may come later.
	declared := ""
	if utf8.Valid(data) {
		declared = "text/csv; charset=utf-8"
	}
	found, _, _ := charset.DetermineEncoding(data, declared)
	text, err := found.NewDecoder().Bytes(data)
	again, _ := found.NewEncoder().Bytes(text)
	return table{text: string(text), encoding: found, lossless: bytes.Equal(again, data)}, err
}

// split reads the records with a separator. On an error, it keeps those before it.
func (t *table) split(separator rune) error {
	t.separator, t.records = separator, nil
	text := strings.TrimPrefix(t.text, "\uFEFF")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n") // As Excel saves "CSV (Macintosh)".
	}
	lineStarts := []int{len(t.text) - len(text)}
	for line := range strings.Lines(text) {
		lineStarts = append(lineStarts, lineStarts[len(lineStarts)-1]+len(line))
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separator, -1
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w", bad.StartLine, bad.Err)
		} else if err != nil {
			return err
		} else if strings.TrimSpace(strings.Join(cells, "")) == "" {
			continue
		}
		r := record{cells: cells, next: lineStarts[0] + int(reader.InputOffset())}
		r.line, _ = reader.FieldPos(0)
		r.end = len(strings.TrimRight(t.text[:r.next], "\r\n"))
		for i := range cells {
			line, column := reader.FieldPos(i)
			r.starts = append(r.starts, lineStarts[line-1]+column-1)
		}
		t.records = append(t.records, r)
	}
}

// edit replaces the text between two offsets.
type edit struct {
	from, to int
	text     string
}

// set returns the edit that gives a cell a value. It quotes the value if the cell was quoted, or if it must.
func (t *table) set(r record, column int, value string) edit {
	e := edit{from: r.end, to: r.end}
	if column >= len(r.cells) {
		e.text = strings.Repeat(string(t.separator), column-len(r.cells)+1)
	} else if e.from = r.starts[column]; column+1 < len(r.cells) {
		e.to = r.starts[column+1] - 1
	}
	if strings.HasPrefix(t.text[e.from:e.to], `"`) || strings.ContainsAny(value, "\"\r\n"+string(t.separator)) {
		value = `"` + strings.ReplaceAll(value, `"`, `""`) + `"`
	}
	e.text += value
	return e
}

// encode returns the file with edits, which must not overlap.
func (t *table) encode(edits []edit) ([]byte, error) {
	slices.SortFunc(edits, func(a, b edit) int { return a.from - b.from })
	var out bytes.Buffer
	done := 0
	for _, e := range edits {
		out.WriteString(t.text[done:e.from] + e.text)
		done = e.to
	}
	out.WriteString(t.text[done:])
	return t.encoding.NewEncoder().Bytes(out.Bytes())
}
