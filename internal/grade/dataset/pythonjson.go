package dataset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

// Python writes Infinity and NaN, which JSON does not allow, so numbers stand for them while Go reads a record.
// Python reads the first as infinity again. The second is put back by pythonValue.
const (
	infinityLiteral = "1e999"
	nanLiteral      = "0e-0999"
)

// unmarshal reads JSON as Python writes it.
func unmarshal[T any](text []byte, into *T) error {
	err := json.Unmarshal(text, into)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		err = json.Unmarshal(replaceBare(replaceBare(text, "Infinity", infinityLiteral), "NaN", nanLiteral), into)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return fmt.Errorf("%s cannot be a JSON %s", wrong.Field, wrong.Value)
	} else if ok {
		return fmt.Errorf("a JSON %s is not expected here", wrong.Value)
	}
	return err
}

// unmarshalNested reads a value that may be given as JSON inside a string. A missing or blank one changes nothing.
func unmarshalNested[T any](field string, value json.RawMessage, into *T) error {
	var inner string
	if json.Unmarshal(value, &inner) == nil {
		value = bytes.TrimSpace([]byte(inner))
	}
	if len(value) == 0 {
		return nil
	} else if err := unmarshal(value, into); err != nil {
		return fmt.Errorf("in %s: %w", field, err)
	}
	return nil
}

// pythonValue returns a value that unmarshal left undecoded, for Python to read. Its numbers keep all of their digits.
func pythonValue(value json.RawMessage) []byte { return replaceBare(value, nanLiteral, "NaN") }

// replaceBare replaces a word wherever it is outside the strings of some JSON.
func replaceBare(text []byte, word, by string) []byte {
	if !bytes.Contains(text, []byte(word)) {
		return text
	}
	replaced, copied, inString := make([]byte, 0, len(text)), 0, false
	for at := 0; at < len(text); at++ {
		switch {
		case text[at] == '"':
			inString = !inString
		case inString && text[at] == '\\':
			at++
		case !inString && bytes.HasPrefix(text[at:], []byte(word)):
			replaced, copied = append(append(replaced, text[copied:at]...), by...), at+len(word)
			at = copied - 1
		}
	}
	return append(replaced, text[copied:]...)
}

// taskID is a string, or a number as some data sets have it.
type taskID string

func (id *taskID) UnmarshalJSON(data []byte) error {
	if data[0] >= '0' && data[0] <= '9' {
		// A table of ids that went through floats has 11.0 for 11.
		*id = taskID(bytes.TrimSuffix(data, []byte(".0")))
		return nil
	}
	return json.Unmarshal(data, (*string)(id))
}

// filled records whether a field holds anything, without keeping or decoding it.
type filled bool

func (f *filled) UnmarshalJSON(data []byte) error {
	*f = filled(len(bytes.Trim(data, "\"[]{} \t\r\n")) > 0 && string(data) != "null")
	return nil
}
