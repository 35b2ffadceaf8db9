package mask

import (
	"cmp"
	"encoding/json"
	"regexp"

	"github.com/sandtrail/sandtrail/job"
)

// jsonScalar matches each string and number of valid JSON.
var jsonScalar = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[-0-9][-+.0-9eE]*`)

func (s *Secrets) cell(cell *job.CellResult) {
	texts := func(all ...*string) {
		for _, text := range all {
			*text = s.Text(*text)
		}
	}
	values := func(all []json.RawMessage) {
		for i := range all {
			all[i] = s.json(all[i])
		}
	}
	if e := cell.Error; e != nil {
		texts(&e.Name, &e.Value, &e.Traceback)
	}
	for i := range cell.Outputs {
		o := &cell.Outputs[i]
		texts(&o.Text, &o.HTML, &o.Markdown, &o.LaTeX, &o.SVG)
		for _, binary := range []*[]byte{&o.PNG, &o.JPEG, &o.PDF} {
			*binary = []byte(s.Text(string(*binary)))
		}
		if o.JSON = s.json(o.JSON); o.Table == nil {
			continue
		}
		for i := range o.Table.Columns {
			texts(&o.Table.Columns[i])
		}
		values(o.Table.Index)
		for _, row := range o.Table.Rows {
			values(row)
		}
	}
}

// json masks the decoded strings, since escaping may hide a secret. A number that holds one becomes a string.
func (s *Secrets) json(value json.RawMessage) json.RawMessage {
	return jsonScalar.ReplaceAllFunc(value, func(scalar []byte) []byte {
		var text string
		_ = json.Unmarshal(scalar, &text) // It fails for a number.
		text = cmp.Or(text, string(scalar))
		if masked := s.Text(text); masked != text {
			scalar, _ = json.Marshal(masked)
		}
		return scalar
	})
}
