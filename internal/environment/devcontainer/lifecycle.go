package devcontainer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

const maxParallelCommands = 32

// command is a lifecycle command in any of its three forms: a line for the shell, a list of arguments, or an object of
// those, which run side by side. In the first two, its only key is empty.
type command map[string][]string

func (c *command) UnmarshalJSON(data []byte) error {
	parts := map[string]json.RawMessage{}
	if data[0] != '{' {
		parts[""] = data
	} else if err := json.Unmarshal(data, &parts); err != nil || len(parts) > maxParallelCommands {
		return mistyped[command](fmt.Sprintf("must have at most %d parts", maxParallelCommands))
	}
	*c = command{}
	for name, part := range parts {
		var (
			line string
			argv []string
		)
		if json.Unmarshal(part, &line) == nil && line != "" {
			argv = []string{"/bin/sh", "-c", line}
		} else if string(part) != `""` && json.Unmarshal(part, &argv) != nil {
			return mistyped[command]("must be a string, a list of strings, or an object of those")
		}
		if len(argv) > 0 {
			(*c)[name] = argv
		}
	}
	return nil
}

// Command is one program of a lifecycle command.
type Command struct {
	Name string   `json:"name"`
	Argv []string `json:"argv"`
}

// detach gives a command ten seconds, and then leaves it running. An editor does not wait for postAttachCommand, so
// repositories start their servers there.
const detach = `"$@" & pid=$! tries=0
while kill -0 $pid 2> /dev/null; do
  if [ $((tries += 1)) -gt 200 ]; then echo "$0 is still running, and the job goes on" >&2; exit; fi
  sleep 0.05
done
wait $pid`

// lifecycle returns the commands that run when a container is made, and those that run at each start. Those of a group run
// side by side.
func lifecycle(all []settings, substitute func(string) string) (create, start [][]Command) {
	for _, hook := range []struct {
		name string
		of   func(settings) command
		into *[][]Command
	}{
		{"onCreateCommand", func(s settings) command { return s.OnCreate }, &create},
		{"updateContentCommand", func(s settings) command { return s.UpdateContent }, &create},
		{"postCreateCommand", func(s settings) command { return s.PostCreate }, &create},
		{"postStartCommand", func(s settings) command { return s.PostStart }, &start},
		{"postAttachCommand", func(s settings) command { return s.PostAttach }, &start},
	} {
		for _, s := range all {
			var group []Command
			for _, key := range slices.Sorted(maps.Keys(hook.of(s))) {
				c := Command{Name: hook.name}
				if key != "" {
					c.Name += fmt.Sprintf(" %.70q", key)
				}
				if s.origin != "" {
					c.Name += " of " + s.origin
				}
				if hook.name == "postAttachCommand" {
					c.Argv = []string{"/bin/sh", "-c", detach, c.Name}
				}
				for _, word := range hook.of(s)[key] {
					c.Argv = append(c.Argv, substitute(word))
				}
				group = append(group, c)
			}
			if group != nil {
				*hook.into = append(*hook.into, group)
			}
		}
	}
	return create, start
}
