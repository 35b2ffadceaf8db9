package ledger

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// readTextFile reads a file and undoes byte order marks, UTF-16 and CRLF, which mail programs and editors may add on
// its way to an auditor.
func readTextFile(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return strings.ReplaceAll(string(data), "\r\n", "\n"), err
}
