package grade

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandtrail/sandtrail/job"
)

// byteOrderMark drops a mark, and turns what it marks as UTF-16 into UTF-8. It leaves all else alone.
func byteOrderMark() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// mend undoes what Windows does to text: a byte order mark, UTF-16 and CRLF. Binary data stays as it is.
func mend(content string) string {
	text := content
	if strings.HasPrefix(text, "\uFEFF") || strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		text, _, _ = transform.String(byteOrderMark(), text)
	}
	if strings.Contains(text, "\x00") {
		return content
	}
	return strings.ReplaceAll(text, "\r\n", "\n")
}

// words is a YAML string of words, or a list of them.
type words []string

func (w *words) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*w = append(words{}, strings.Fields(node.Value)...)
		return nil
	}
	return node.Decode((*[]string)(w))
}

// readYAML sets the fields that a file gives, if the file is there.
func readYAML[T any](t tree, name string, into *T) error {
	if !t.has(name) {
		return nil
	}
	content, err := t[name].read(job.MiB)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal([]byte(mend(content)), into); err != nil {
		return fmt.Errorf("%s: %w", t[name].name, err)
	}
	return nil
}
