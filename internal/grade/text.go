package grade

import (
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// byteOrderMark removes a byte order mark, and converts the text to UTF-8 if the mark says that it is UTF-16.
func byteOrderMark() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

func hasByteOrderMark(text string) bool {
	return strings.HasPrefix(text, "\uFEFF") || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff")
}

// declaresEncoding matches the line by which a Python source names its own encoding.
var declaresEncoding = regexp.MustCompile(`\A(?:.*\n)?[ \t]*#.*coding[:=]`)

// normaliseSource is normaliseText for code, which is Windows-1252 if it is not UTF-8.
func normaliseSource(content string) string {
	text := normaliseText(content)
	if !utf8.ValidString(text) && !declaresEncoding.MatchString(text) {
		text, _ = charmap.Windows1252.NewDecoder().String(text) // Every byte has a character.
	}
	return text
}

// normaliseText converts text to UTF-8 with LF line endings and no byte order mark. Binary data is returned unchanged.
func normaliseText(content string) string {
	text := content
	if hasByteOrderMark(text) {
		text, _, _ = transform.String(byteOrderMark(), text)
	}
	if strings.Contains(text, "\x00") {
		return content
	}
	return strings.ReplaceAll(text, "\r\n", "\n")
}
