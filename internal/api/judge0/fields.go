package judge0

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/sandtrail/sandtrail/job"
)

// maxArgumentText is above what a job may hold. It is checked before the text is split, which takes many times its memory.
const maxArgumentText = 2 * job.MiB

// Fields is a submission as it was sent, without its nulls. Clients send numbers as strings and the
// other way round, so every value is kept as text.
type Fields map[string]string

// UnmarshalJSON implements json.Unmarshaler.
func (f *Fields) UnmarshalJSON(data []byte) error {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(data, &members); err != nil {
		return errors.New("a submission must be a JSON object")
	}
	*f = Fields{}
	for name, value := range members {
		if text := string(value); text != "null" {
			_ = json.Unmarshal(value, &text) // Only a string loses its quotes.
			(*f)[name] = text
		}
	}
	return nil
}

// FieldErrors maps fields to what is wrong with them.
type FieldErrors map[string][]string

// fieldReader parses a submission's fields and collects their errors. Fields that nothing reads are dropped, as Judge0
// drops them.
type fieldReader struct {
	fields Fields
	errs   FieldErrors
}

func (r fieldReader) addError(name, format string, args ...any) {
	r.errs[name] = append(r.errs[name], fmt.Sprintf(format, args...))
}

// content returns a text field, decoded from base64 if encoded is true. It returns nil if the field is absent.
func (r fieldReader) content(name string, encoded bool) []byte {
	if _, given := r.fields[name]; !given {
		return nil
	} else if !encoded {
		return []byte(r.fields[name])
	}
	var compact strings.Builder
	for word := range strings.FieldsSeq(r.fields[name]) {
		compact.WriteString(word)
	}
	content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(compact.String(), "="))
	if err != nil {
		r.addError(name, "is not base64")
	}
	return content
}

func number[T int64 | float64](r fieldReader, name string, into *T, minimum T) {
	text := strings.TrimSpace(r.fields[name])
	switch value, err := strconv.ParseFloat(text, 64); {
	case text == "":
	case err != nil || math.IsNaN(value):
		r.addError(name, "is not a number")
	case value < float64(minimum) || value > math.MaxInt32:
		r.addError(name, "must be from %v to %d", minimum, math.MaxInt32)
	default:
		*into = T(value)
	}
}

func (r fieldReader) flag(name string) bool {
	text := r.fields[name]
	set, err := strconv.ParseBool(text)
	if err != nil && text != "" {
		r.addError(name, "is neither true nor false")
	}
	return set
}

// words splits a field as a shell would, and expands nothing.
func (r fieldReader) words(name string) []string {
	if job.Size(len(r.fields[name])) > maxArgumentText {
		r.addError(name, "is longer than the limit of %v", maxArgumentText)
		return nil
	}
	words, err := shellquote.Split(r.fields[name])
	if err != nil {
		r.addError(name, "%v", err)
	}
	return words
}
