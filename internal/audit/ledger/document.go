package ledger

import (
	"encoding/json"
	"fmt"
	"strings"
)

// readDocument reads a file of one JSON object into a struct, whose field format must then hold the wanted one. It
// refuses unknown fields, since a reader might believe them.
func readDocument[T any](file, what, wanted string, into *T, format *string) error {
	text, err := readTextFile(file)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(into); {
	case *format != "" && *format != wanted:
		return fmt.Errorf("%s has the format %q, and this program reads %q", file, *format, wanted)
	case err != nil:
		return fmt.Errorf("%s is not a %s: %w", file, what, err)
	case *format == "" || strings.TrimSpace(text[decoder.InputOffset():]) != "":
		return fmt.Errorf("%s is not one %s", file, what)
	}
	return nil
}
