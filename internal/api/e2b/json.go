package e2b

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/jsonlimit"
)

// maxMessage bounds a JSON body, and one message of a stream.
const maxMessage = 16 << 20

// listLimits keeps a message of many small values from taking much more memory than its size.
var listLimits = jsonlimit.Limits{
	ByName: map[string]int{"envs": 10000, "envvars": 10000, "env_vars": 10000, "args": 10000, "metadata": 1000, "allowout": 1000, "denyout": 1000},
	Refuse: func(field, format string, args ...any) error {
		return invalid("%s: "+format, append([]any{field}, args...)...)
	},
}

// decode refuses a field that it does not know, which would otherwise be accepted and ignored. No text is an empty object.
func decode(data []byte, into any) error {
	if err := listLimits.Check(data); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if errors.Is(err, io.EOF) || err == nil && !decoder.More() {
		return nil
	} else if err == nil {
		return invalid("more text follows the closing brace")
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid("%s cannot be a JSON %.40s", mismatch.Field, mismatch.Value)
	} else if name, unknown := strings.CutPrefix(err.Error(), "json: unknown field "); unknown {
		return invalid("Sandtrail does not support the field %.100s", name)
	}
	return invalid("the body cannot be read as JSON: %v", err)
}

func readBody[T any](c *call) (value T, err error) {
	data, err := io.ReadAll(http.MaxBytesReader(nil, c.request.Body, maxMessage))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return value, refuse(http.StatusRequestEntityTooLarge, "the body may be at most %d MiB", maxMessage>>20)
	} else if err != nil {
		return value, err
	}
	return value, decode(data, &value)
}

// query returns the request's parameters, unless one is not among the known.
func (c *call) query(known ...string) (url.Values, error) {
	query := c.request.URL.Query()
	for name := range query {
		if !slices.Contains(known, name) {
			return nil, invalid("Sandtrail does not support the parameter %.100q", name)
		}
	}
	return query, nil
}

// isGiven reports whether an option that Sandtrail lacks asks for anything.
func isGiven(option json.RawMessage) bool {
	return !slices.Contains([]string{"", "null", "[]", "{}", `""`}, string(option))
}
