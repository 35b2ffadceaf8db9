// Package dockerfile turns a Dockerfile into a plan. BuildKit's own parser reads it and expands its words.
package dockerfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
)

const (
	maxStages       = 64
	maxInstructions = 1000
)

// Build says what to build.
type Build struct {
	// Path is the Dockerfile's and Context the folder that it copies from, both in Files.
	Files         fs.FS
	Path, Context string
	Args          map[string]string
	// Target names a stage. The default is the last.
	Target string
	// Secrets names those that a RUN may mount.
	Secrets []string
	Images  plan.Images
	// Notify is told of whatever is left out.
	Notify func(format string, args ...any)
}

// planner plans one Build. It plans only the stages that the target needs.
type planner struct {
	Build
	context buildContext
	words   expander
	stages  []instructions.Stage
	planned map[int]*stage
	// globals are the arguments before the first FROM.
	globals []string
}

// stage is a plan.Stage, and the arguments that it has declared so far.
type stage struct {
	*plan.Stage
	number int
	args   []string
}

// variables returns the arguments and the image's variables, which win.
func (s *stage) variables() []string { return slices.Concat(s.args, s.Config.Env) }

// Plan returns the target's stage. An error names the file and the line.
func Plan(ctx context.Context, b Build) (*plan.Stage, error) {
	text, err := plan.ReadText(b.Files, b.Path)
	if err != nil {
		return nil, err
	}
	p := &planner{Build: b, planned: map[int]*stage{}}
	if p.context, err = openContext(b); err != nil {
		return nil, err
	}
	target, err := p.parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Path, err)
	}
	planned, err := p.stage(ctx, target)
	if err != nil {
		return nil, err
	}
	return planned.Stage, nil
}

func (p *planner) parse(text string) (target int, err error) {
	file, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return 0, err
	} else if len(file.AST.Children) > maxInstructions {
		return 0, fmt.Errorf("it has more than %d instructions", maxInstructions)
	}
	stages, globals, err := instructions.Parse(file.AST, linter.New(&linter.Config{SkipAll: true}))
	if err != nil {
		return 0, err
	} else if len(stages) == 0 || len(stages) > maxStages {
		return 0, fmt.Errorf("it must have from 1 to %d FROM instructions", maxStages)
	}
	p.stages, p.words = stages, expander{file.EscapeToken}
	for _, side := range []string{"BUILD", "TARGET"} {
		p.globals = append(p.globals, side+"OS=linux", side+"ARCH="+runtime.GOARCH, side+"VARIANT=", side+"PLATFORM=linux/"+runtime.GOARCH)
	}
	for _, command := range globals {
		if p.globals, err = p.declare(&command, p.globals, p.globals); err != nil {
			return 0, err
		}
	}
	if p.Target == "" {
		return len(stages) - 1, nil
	} else if target, found := instructions.HasStage(stages, p.Target); found {
		return target, nil
	}
	return 0, fmt.Errorf("it has no stage %.70q, which is the target", p.Target)
}

// declare adds an ARG's arguments to others. visible are the variables that its defaults can name.
func (p *planner) declare(command *instructions.ArgCommand, args, visible []string) ([]string, error) {
	for _, arg := range command.Args {
		value, set := p.Args[arg.Key]
		if !set && arg.Value != nil {
			var err error
			if value, err = p.words.expand(*arg.Value, visible); err != nil {
				return nil, err
			}
		} else if !set {
			if value, set = plan.Variable(p.globals, arg.Key); !set {
				continue
			}
		}
		args, visible = plan.WithVariable(args, arg.Key, value), append([]string{arg.Key + "=" + value}, visible...)
	}
	return args, CheckSize(args)
}

// lineError is an error that names its line.
type lineError struct{ error }

func (p *planner) at(location []parser.Range, err error) error {
	if _, done := errors.AsType[lineError](err); done || err == nil {
		return err
	}
	return lineError{fmt.Errorf("%s: %w", p.place(location), err)}
}

func (p lineError) Unwrap() error { return p.error }

func (p *planner) place(location []parser.Range) string {
	if len(location) == 0 {
		return p.Path
	}
	return p.Path + ":" + strconv.Itoa(location[0].Start.Line)
}

func (p *planner) stage(ctx context.Context, number int) (*stage, error) {
	if s := p.planned[number]; s != nil {
		return s, nil
	}
	source := p.stages[number]
	s, err := p.begin(ctx, number)
	if err != nil {
		return nil, p.at(source.Location, err)
	}
	for _, command := range source.Commands {
		if err := p.apply(ctx, s, command); err != nil {
			return nil, p.at(command.Location(), err)
		}
	}
	p.planned[number] = s
	return s, nil
}

func (p *planner) begin(ctx context.Context, number int) (*stage, error) {
	source := p.stages[number]
	name, err := p.words.expand(source.BaseName, p.globals)
	platform, platformErr := p.words.expand(source.Platform, p.globals)
	if err = cmp.Or(err, platformErr); err != nil {
		return nil, err
	} else if own := "linux/" + runtime.GOARCH; platform != "" && !strings.HasPrefix(platform, own) {
		return nil, fmt.Errorf("it is for %.40s, and this host is %s", platform, own)
	}
	if earlier, found := instructions.HasStage(p.stages[:number], name); found && name != "" {
		parent, err := p.stage(ctx, earlier)
		if err != nil {
			return nil, err
		}
		return &stage{parent.Extend(name), number, parent.args}, nil
	} else if name == "scratch" {
		return nil, errors.New("FROM scratch is not supported; start the stage from an image")
	}
	base, err := p.Images(ctx, name)
	if len(base.OnBuild) > 0 {
		err = fmt.Errorf("%s has ONBUILD instructions, which are not supported", name)
	}
	return &stage{Stage: plan.From(name, base), number: number}, err
}

// source returns the earlier stage or the image that a --from names.
func (p *planner) source(ctx context.Context, s *stage, name string) (*plan.Stage, error) {
	number, found := instructions.HasStage(p.stages, name)
	if index, err := strconv.Atoi(name); err == nil {
		number, found = index, true
	}
	if !found {
		image, err := p.Images(ctx, name)
		return plan.From(name, image), err
	} else if number < 0 || number >= s.number {
		return nil, fmt.Errorf("--from=%.70s must name an earlier stage", name)
	}
	earlier, err := p.stage(ctx, number)
	if err != nil {
		return nil, err
	}
	return earlier.Stage, nil
}

func (p *planner) apply(ctx context.Context, s *stage, command instructions.Command) (err error) {
	if arg, isArg := command.(*instructions.ArgCommand); isArg {
		s.args, err = p.declare(arg, s.args, s.variables())
		return err
	} else if err := p.words.expandAll(command, s.variables()); err != nil {
		return err
	}
	first, _, _ := strings.Cut(fmt.Sprint(command), "\n")
	name := fmt.Sprintf("%.100s (%s)", strings.Join(strings.Fields(first), " "), p.place(command.Location()))
	switch c := command.(type) {
	case *instructions.RunCommand:
		return p.run(ctx, s, name, c)
	case *instructions.CopyCommand:
		return p.copy(ctx, s, name, c)
	case *instructions.AddCommand:
		return p.add(ctx, s, name, c)
	case *instructions.EnvCommand:
		for _, variable := range c.Env {
			s.SetEnv(variable.Key, variable.Value)
		}
		return CheckSize(s.Config.Env)
	case *instructions.LabelCommand:
		labels := map[string]string{}
		maps.Copy(labels, s.Config.Labels)
		for _, label := range c.Labels {
			labels[label.Key] = label.Value
		}
		s.Config.Labels = labels
	case *instructions.WorkdirCommand:
		s.Config.WorkingDir = path.Clean(s.absolute(c.Path))
		s.Copy(name, nil, copytar.Destination{Path: s.Config.WorkingDir + "/", Owner: s.Config.User})
	case *instructions.UserCommand:
		s.Config.User = c.User
	case *instructions.ShellCommand:
		s.Config.Shell = c.Shell
	case *instructions.EntrypointCommand, *instructions.OnbuildCommand:
		p.Notify("%s is left out", name)
	default: // CMD, EXPOSE, VOLUME and the like say how a container is started, which for a job is up to Sandtrail.
	}
	return nil
}

// absolute resolves a path against the working directory. It ends in a slash if the path can only be a folder.
func (s *stage) absolute(name string) string {
	full := path.Join("/", s.Config.WorkingDir, name)
	if path.IsAbs(name) {
		full = path.Clean(name)
	}
	if strings.HasSuffix(name, "/") || path.Base(name) == "." {
		return full + "/"
	}
	return full
}
