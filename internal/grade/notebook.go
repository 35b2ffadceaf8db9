package grade

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// notebookHeader starts the Python file that is made of a notebook.
const notebookHeader = "# The code cells of a notebook.\n"

var (
	// magicLine matches a line that only IPython understands, with its indentation.
	magicLine = regexp.MustCompile(`(?m)^([ \t]*)(%{1,2}[a-zA-Z]|![a-zA-Z./]).*$`)
	// foreignCell matches the start of a cell that is not Python.
	foreignCell = regexp.MustCompile(`^\s*%%(bash|sh|script|html|markdown|latex|javascript|js|svg|sql|writefile|file)\b`)
)

func isNotebook(name string) bool { return extension(name) == ".ipynb" }

// cellSource is a string, or a list of its lines.
type cellSource string

func (s *cellSource) UnmarshalJSON(data []byte) error {
	var lines []string
	if json.Unmarshal(data, &lines) != nil {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = cellSource(strings.Join(lines, ""))
	return nil
}

// notebookCode returns a Jupyter notebook's code cells in order, without IPython's magics and shell commands.
func notebookCode(text string) (string, error) {
	var notebook struct {
		Metadata struct{ Kernelspec struct{ Language string } }
		Cells    []struct {
			Type   string `json:"cell_type"`
			Source cellSource
		}
	}
	if err := json.Unmarshal([]byte(normaliseText(text)), &notebook); err != nil {
		return "", fmt.Errorf("is not a notebook: %w", err)
	} else if language := notebook.Metadata.Kernelspec.Language; language != "" && !strings.HasPrefix(strings.ToLower(language), "python") {
		return "", fmt.Errorf("is a notebook in %.40q, and only those in Python can be run", language)
	}
	var code strings.Builder
	for _, cell := range notebook.Cells {
		if source := string(cell.Source); cell.Type == "code" && !foreignCell.MatchString(source) {
			code.WriteString(magicLine.ReplaceAllString(source, "${1}pass") + "\n")
		}
	}
	if strings.TrimSpace(code.String()) == "" {
		return "", errors.New("has no code cells")
	}
	return notebookHeader + code.String(), nil
}

// convertNotebooks replaces each notebook by a Python file, unless the student exported one, or wrote in another language.
func (l Languages) convertNotebooks(files map[string]string) error {
	names := slices.Sorted(maps.Keys(files))
	_, sources, _ := l.sources(names)
	if len(sources) > 0 && extension(sources[0]) != ".py" && extension(sources[0]) != ".sh" {
		return nil
	}
	for _, name := range names {
		converted := strings.TrimSuffix(name, path.Ext(name)) + ".py"
		if _, exported := files[converted]; exported || !isNotebook(name) {
			continue
		}
		if code, err := notebookCode(files[name]); err == nil {
			files[converted] = code
			delete(files, name)
		} else if len(sources) == 0 {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	return nil
}
