package plan

import (
	"fmt"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxText bounds a file that describes an environment.
const maxText = 1 << 20

// ReadText returns the text of such a file, without a byte order mark. Its lines end in LF, since a shell would take
// the CR in a here-document for a part of a word.
func ReadText(from fs.FS, name string) (string, error) {
	file, err := from.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return DecodeText(name, file)
}

// DecodeText is ReadText for a file that is open.
func DecodeText(name string, file io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxText+1))
	if len(text) > maxText {
		return "", fmt.Errorf("%s is larger than 1 MiB", name)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err
}
