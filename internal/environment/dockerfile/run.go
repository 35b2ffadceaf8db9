package dockerfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
)

// scriptPath is where a here-document with an interpreter of its own is saved. /tmp is no part of the image.
const scriptPath = "/tmp/.dockerfile-script"

func (p *planner) run(ctx context.Context, s *stage, name string, c *instructions.RunCommand) error {
	if instructions.GetSecurity(c) == instructions.SecurityInsecure || len(instructions.GetDevices(c)) > 0 {
		return errors.New("RUN --security=insecure and --device would act on the host")
	} else if instructions.GetNetwork(c) == instructions.NetworkHost {
		p.Notify("%s gets the guarded network, not the host's", name)
	}
	op := plan.Op{
		Name: name, Argv: c.CmdLine, Env: s.variables(), Dir: cmp.Or(s.Config.WorkingDir, "/"), User: cmp.Or(s.Config.User, "0"),
		Offline: instructions.GetNetwork(c) == instructions.NetworkNone, Secrets: map[string]string{},
	}
	if c.PrependShell {
		shell := s.Config.Shell
		if len(shell) == 0 {
			shell = []string{"/bin/sh", "-c"}
		}
		op.Argv = append(slices.Clip(shell), s.shellText(name, c))
	} else if len(op.Argv) == 0 {
		return errors.New("RUN names no program")
	}
	// A mount is a copy that is removed again, which leaves nothing in the image.
	var removals []plan.Op
	for _, m := range instructions.GetMounts(c) {
		input, to, err := p.mount(ctx, s, &op, m)
		if err != nil {
			return err
		} else if to.Path == "" {
			continue
		}
		to.Vacant = true
		fill, removal := plan.FileOp(name, copytar.Command{Unpack: &to}, input), plan.FileOp(name, copytar.Command{Remove: to.Path}, nil)
		fill.Quiet, removal.Quiet, removal.Dir = true, true, op.Dir
		s.Ops, removals = append(s.Ops, fill), append(removals, removal)
	}
	s.Ops = slices.Concat(s.Ops, []plan.Op{op}, removals)
	return nil
}

// shellText returns what the shell is to run, with any here-documents.
func (s *stage) shellText(name string, c *instructions.RunCommand) string {
	line := strings.Join(c.CmdLine, " ")
	if only, _ := parser.ParseHeredoc(line); only == nil || len(c.Files) != 1 {
		for _, file := range c.Files {
			line += "\n" + file.Data + file.Name
		}
		return line
	}
	script := c.Files[0].Data
	if c.Files[0].Chomp {
		script = parser.ChompHeredocContent(script)
	}
	if !strings.HasPrefix(script, "#!") {
		return script
	}
	s.Copy(name, plan.File("script", 0o755, script), copytar.Destination{Path: scriptPath})
	s.Ops[len(s.Ops)-1].Quiet = true
	return scriptPath
}

// mount returns what to copy for a mount, or no destination if it needs nothing.
func (p *planner) mount(ctx context.Context, s *stage, op *plan.Op, m *instructions.Mount) (input *plan.Input, to copytar.Destination, err error) {
	switch m.Type {
	case instructions.MountTypeBind:
		input, err = p.files(ctx, s, m.From, copytar.Sources{Patterns: []string{cmp.Or(m.Source, ".")}})
		return input, copytar.Destination{Path: path.Clean(s.absolute(m.Target))}, err
	case instructions.MountTypeSecret:
		return p.secret(s, op, m)
	case instructions.MountTypeSSH:
		return nil, to, errors.New("a build has no SSH agent; fetch over HTTPS, with a secret")
	default: // What is written to a cache or a tmpfs stays in the image.
		folder := copytar.Destination{Path: path.Clean(s.absolute(m.Target)) + "/", Owner: op.User}
		s.Copy(op.Name, nil, folder)
		s.Ops[len(s.Ops)-1].Quiet = true
		return nil, to, nil
	}
}

func (p *planner) secret(s *stage, op *plan.Op, m *instructions.Mount) (input *plan.Input, to copytar.Destination, err error) {
	id := cmp.Or(m.Source, m.CacheID, path.Base(m.Target))
	if named := slices.Contains(p.Secrets, id); !named && m.Required {
		return nil, to, fmt.Errorf("it requires the secret %.70s, which the job's environment.secrets does not name", id)
	} else if !named {
		p.Notify("%s gets no secret %.70s, since environment.secrets does not name it", op.Name, id)
		return nil, to, nil
	}
	if m.Env != nil {
		if op.Secrets[cmp.Or(*m.Env, id)] = id; m.Target == "" {
			return nil, to, nil
		}
	}
	number := func(given *uint64, otherwise uint64, base int) string {
		return strconv.FormatUint(*cmp.Or(given, &otherwise), base)
	}
	return &plan.Input{Secret: id}, copytar.Destination{
		Path: s.absolute(cmp.Or(m.Target, "/run/secrets/"+path.Base(id))), Owner: number(m.UID, 0, 10) + ":" + number(m.GID, 0, 10), Mode: number(m.Mode, 0o400, 8),
	}, nil
}
