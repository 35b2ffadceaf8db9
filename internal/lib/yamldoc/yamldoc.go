// Package yamldoc parses a YAML file that a person has written.
package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"
)

var tabIndent = regexp.MustCompile(`(?m)^ *\t`)

// Parse returns the top node of a file's only document, or nil if the file has none.
func Parse(data []byte) (*yaml.Node, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, explain(err, data)
	}
	if err := decoder.Decode(&second); err == nil {
		return nil, fmt.Errorf("line %d: a second document begins; keep all in one", second.Line)
	} else if !errors.Is(err, io.EOF) {
		return nil, explain(err, data)
	}
	return document.Content[0], nil
}

// explain adds the most common cause of a syntax error, which the parser's own message does not name.
func explain(err error, data []byte) error {
	if at := tabIndent.FindIndex(data); at != nil {
		return fmt.Errorf("%w; line %d is indented with a tab, and YAML needs spaces", err, 1+bytes.Count(data[:at[0]], []byte("\n")))
	}
	return err
}
