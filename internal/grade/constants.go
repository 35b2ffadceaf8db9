package grade

import (
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/job"
)

// constant maps the names of a constant's variants to their text. The one named value is the default.
type constant map[string]string

func (c *constant) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*c = constant{"value": node.Value}
		return nil
	} else if err := node.Decode((*map[string]string)(c)); err != nil {
		return err
	} else if _, given := (*c)["value"]; !given {
		return fmt.Errorf("line %d: a constant needs a value", node.Line)
	}
	return nil
}

// replaceConstants replaces {{NAME}} and {{NAME.VARIANT}} in the files of a package that may use them.
func replaceConstants(files fileTree, constants map[string]constant) error {
	var pairs []string
	for name, c := range constants {
		pairs = append(pairs, "{{"+name+"}}", c["value"])
		for variant, text := range c {
			pairs = append(pairs, "{{"+name+"."+variant+"}}", text)
		}
	}
	replacer := strings.NewReplacer(pairs...)
	for name, f := range files {
		top, _, _ := strings.Cut(name, "/")
		if pairs == nil || !slices.Contains([]string{"output_validator", "output_validators", "include", "submissions"}, top) && path.Base(name) != "test_group.yaml" {
			continue
		}
		text, err := f.read(job.MaxInput)
		if err != nil {
			return err
		} else if replaced := replacer.Replace(text); replaced != text {
			files[name] = file{f.name, int64(len(replaced)), func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(replaced)), nil }}
		}
	}
	return nil
}
