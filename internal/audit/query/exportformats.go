package query

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sandtrail/sandtrail/internal/audit/ocsf"
	"github.com/sandtrail/sandtrail/internal/lib/escape"
)

// formatCell returns a column's text for CSV and JSON. literal is true if the text is already a JSON value and needs no
// quotes.
func formatCell(field pgconn.FieldDescription, raw []byte) (text string, literal bool) {
	switch text = string(raw); field.DataTypeOID {
	case pgtype.TimestamptzOID:
		return strings.TrimSuffix(strings.Replace(text, " ", "T", 1), "+00") + "Z", false
	case pgtype.BoolOID:
		return fmt.Sprint(text == "t"), true
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.JSONBOID:
		return text, true
	}
	return text, false
}

func writeCSV(rows pgx.Rows, out io.Writer) error {
	w := csv.NewWriter(out)
	fields := rows.FieldDescriptions()
	record := make([]string, len(fields))
	for i, field := range fields {
		record[i] = field.Name
	}
	err := w.Write(record)
	for err == nil && rows.Next() {
		for i, raw := range rows.RawValues() {
			switch text, literal := formatCell(fields[i], raw); {
			case raw == nil:
				record[i] = ""
			case literal:
				// Within JSON a semicolon can only be in a string, where it can be escaped.
				record[i] = strings.ReplaceAll(string(escape.JSON([]byte(text))), ";", `\u003b`)
			default:
				record[i] = escape.Cell(text)
			}
		}
		err = w.Write(record)
	}
	w.Flush()
	return errors.Join(err, w.Error(), rows.Err())
}

func writeJSON(rows pgx.Rows, out io.Writer) error {
	return forEachJSON(rows, func(line []byte) error {
		_, err := out.Write(append(escape.JSON(line), '\n'))
		return err
	})
}

func writeOCSF(rows pgx.Rows, out io.Writer) error {
	return forEachJSON(rows, func(line []byte) error { return ocsf.Write(out, line) })
}

// forEachJSON passes each row as an object, which is valid until each returns.
func forEachJSON(rows pgx.Rows, each func(line []byte) error) error {
	fields := rows.FieldDescriptions()
	var line []byte
	for rows.Next() {
		line = append(line[:0], '{')
		for i, raw := range rows.RawValues() {
			line = fmt.Appendf(line, "%q:", fields[i].Name)
			switch text, literal := formatCell(fields[i], raw); {
			case raw == nil:
				line = append(line, "null,"...)
			case literal:
				line = append(append(line, text...), ',')
			default:
				quoted, _ := json.Marshal(text)
				line = append(append(line, quoted...), ',')
			}
		}
		line[len(line)-1] = '}'
		if err := each(line); err != nil {
			return err
		}
	}
	return rows.Err()
}
