package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/grade"
	"github.com/sandtrail/sandtrail/internal/lib/yamldoc"
)

const (
	// pathAnnotation marks a flag whose value is a path. In assignment.yaml it is relative to that file.
	pathAnnotation = "path"
	// exclusiveAnnotation is where cobra keeps the groups of MarkFlagsMutuallyExclusive.
	exclusiveAnnotation = "cobra_annotation_mutually_exclusive"
)

// readAssignmentFile sets the flags that the command line left open from the assignment.yaml beside the tests, if there
// is one. It returns the arguments, less the first if that turns out to stand for --harness.
func (g *gradeRun) readAssignmentFile(command *cobra.Command, args []string) ([]string, error) {
	file := assignmentFile{name: filepath.Join(cmp.Or(g.harness, args[0]), grade.SettingsFile), command: command, typed: map[string]bool{}}
	g.flags.Visit(func(flag *pflag.Flag) {
		if file.typed[flag.Name] = true; flag.Annotations[pathAnnotation] != nil {
			file.paths = append(file.paths, flag.Value.String())
		}
	})
	switch err := file.read(); {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
	case err != nil:
		return nil, fmt.Errorf("%s: %w", file.name, err)
	default:
		cli.Notify("read the flags in %s", file.name)
	}
	if g.harness != "" && !file.typed["harness"] {
		if args = args[1:]; len(args) == 0 {
			return nil, fmt.Errorf("%s names a harness, so give the submissions after its folder", file.name)
		}
	}
	g.languages.Withheld = slices.Concat(file.paths, args)
	return args, nil
}

// assignmentFile maps the names of a command's flags to their values.
type assignmentFile struct {
	name    string
	command *cobra.Command
	// typed has the flags of the command line.
	typed map[string]bool
	// paths collects the values of path flags, also those that the command line overrules.
	paths []string
}

func (f *assignmentFile) read() error {
	data, err := os.ReadFile(f.name)
	if err != nil {
		return err
	}
	top, err := yamldoc.Parse(data)
	if top == nil {
		return err
	} else if top.Kind != yaml.MappingNode {
		return fmt.Errorf("line %d: lines of the form `flag: value` are expected", top.Line)
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(top.Content, 2) {
		key := pair[0]
		flag := f.command.LocalFlags().Lookup(key.Value)
		if flag == nil || flag.Name == "help" {
			return fmt.Errorf("line %d: %q is not a flag of `%s`; --help lists them", key.Line, key.Value, f.command.CommandPath())
		} else if seen[flag.Name] {
			return fmt.Errorf("line %d: %s is given twice", key.Line, flag.Name)
		} else if err := f.set(flag, cmp.Or(pair[1].Alias, pair[1])); err != nil {
			return fmt.Errorf("line %d: %s: %w", key.Line, flag.Name, err)
		}
		seen[flag.Name] = true
	}
	return nil
}

func (f *assignmentFile) set(flag *pflag.Flag, node *yaml.Node) error {
	values, err := flagValues(flag, node)
	if err != nil {
		return err
	}
	for _, value := range values {
		if flag.Annotations[pathAnnotation] != nil {
			if !filepath.IsAbs(value) {
				value = filepath.Join(filepath.Dir(f.name), value)
			}
			f.paths = append(f.paths, value)
		}
		// A switch that is off must not count as given, or it would exclude other flags.
		if f.overruled(flag) || flag.Value.Type() == "bool" && value == flag.DefValue {
			continue
		}
		if err := f.command.Flags().Set(flag.Name, value); err != nil {
			return err
		}
	}
	return nil
}

// overruled reports whether the command line has the flag, or one that excludes it.
func (f *assignmentFile) overruled(flag *pflag.Flag) bool {
	rivals := strings.Fields(strings.Join(flag.Annotations[exclusiveAnnotation], " "))
	return slices.ContainsFunc(append(rivals, flag.Name), func(name string) bool { return f.typed[name] })
}

// flagValues returns a node as the values of a flag that is given once for each.
func flagValues(flag *pflag.Flag, node *yaml.Node) (values []string, err error) {
	_, isList := flag.Value.(pflag.SliceValue)
	_, isPairs := flag.Value.(cli.Pairs)
	switch {
	case node.Tag == "!!null":
		return nil, errors.New("it needs a value")
	case flag.Value.Type() == "bool":
		var on bool
		err = node.Decode(&on)
		return []string{fmt.Sprint(on)}, err
	case node.Kind == yaml.ScalarNode:
		return []string{node.Value}, nil
	case node.Kind == yaml.SequenceNode && (isList || isPairs):
		err = node.Decode(&values)
		return values, err
	case node.Kind == yaml.MappingNode && isPairs:
		var pairs map[string]string
		err = node.Decode(&pairs)
		for name, value := range pairs {
			values = append(values, name+"="+value)
		}
		return values, err
	}
	return nil, errors.New("it takes one value")
}
