package dataset

import (
	"embed"
	"encoding/json"
	"fmt"
	"strings"
)

//go:embed python/*.py
var pythonFiles embed.FS

// module returns the source of a Python module.
func module(name string) string {
	text, err := pythonFiles.ReadFile("python/" + name + ".py")
	if err != nil {
		panic(err) // The names are constants.
	}
	return string(text)
}

// modules returns the files of some Python modules, by their names in a box.
func modules(names ...string) map[string]string {
	files := map[string]string{}
	for _, name := range names {
		files[name+".py"] = module(name)
	}
	return files
}

// literal writes a string for Python. A JSON string, as Go writes it, is a Python string too.
func literal(text string) string {
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // Any string can be encoded.
	return strings.TrimSuffix(quoted.String(), "\n")
}

// callMain returns a program that calls a module's main function. The arguments are Python expressions.
func callMain(module string, arguments ...string) string {
	return fmt.Sprintf("from %s import main\nmain(%s)\n", module, strings.Join(arguments, ", "))
}
