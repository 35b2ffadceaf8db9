package grade

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// byteOrderMark removes a byte order mark, and converts the text to UTF-8 if the mark says that it is UTF-16.
func byteOrderMark() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

func hasByteOrderMark(text string) bool {
	return strings.HasPrefix(text, "\uFEFF") || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff")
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
