package grade

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/job"
)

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
func readYAML[T any](t fileTree, name string, into *T) error {
	if !t.has(name) {
		return nil
	}
	content, err := t[name].read(job.MiB)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal([]byte(normaliseText(content)), into); err != nil {
		return fmt.Errorf("%s: %w", t[name].name, err)
	}
	return nil
}
