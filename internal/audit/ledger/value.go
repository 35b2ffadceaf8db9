package ledger

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"
)

// value is a column's text as Postgres prints it; the zero value is NULL. Postgres prints the events too, so a number
// or object in an event can be compared with its column as text.
type value struct {
	text string
	set  bool
}

func text(s string) value { return value{s, true} }

func boolean(b bool) value { return text(strconv.FormatBool(b)[:1]) }

func timestamp(t time.Time) value { return text(t.UTC().Format("2006-01-02 15:04:05.999999-07")) }

func (v *value) UnmarshalJSON(data []byte) error {
	switch v.set = true; {
	case data[0] != '"':
		v.text = string(data)
	case bytes.IndexByte(data, '\\') < 0:
		v.text = string(data[1 : len(data)-1])
	default:
		return json.Unmarshal(data, &v.text)
	}
	return nil
}

func (v value) String() string {
	if !v.set {
		return "null"
	}
	return fmt.Sprintf("%.200q", v.text)
}

func nullIf(null bool, v value) value {
	if null {
		return value{}
	}
	return v
}
