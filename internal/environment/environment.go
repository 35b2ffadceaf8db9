// Package environment decides which image a repository gives a job, and builds it in boxes.
package environment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"reflect"
	"slices"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/environment/devcontainer"
	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/internal/environment/toolchain"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
	"github.com/sandtrail/sandtrail/job"
)

const maxNotices = 20

// Request asks for the environment of a job's first repository.
type Request struct {
	Job  job.Job
	Repo fs.FS
	// Runtime is the job's, and RuntimeImage the digest on which it would run without a repository.
	Runtime      executor.Runtime
	RuntimeImage string
	// Permit says why the worker cannot give a job an environment from a source, if it cannot.
	Permit func(job.EnvironmentSource) error
	// Images finds those that the repository names, and OwnImages those of Sandtrail's.
	Images, OwnImages plan.Images
	Features          devcontainer.Downloads
}

// Environment is a repository's.
type Environment struct {
	From job.EnvironmentSource
	// Stage makes the image. It is nil if From is job.FromRuntime.
	Stage *plan.Stage
	// Container is zero unless From is job.FromDevcontainer.
	Container devcontainer.Container
	Notices   []string
}

// NeedsBuild is false if the stage's base will do.
func (e Environment) NeedsBuild() bool {
	s := e.Stage
	return len(s.Ops) > 0 || s.Parent != nil || !reflect.DeepEqual(s.Config, plan.From("", s.Base).Config)
}

func (e *Environment) notify(format string, args ...any) {
	if notice := fmt.Sprintf(format, args...); len(e.Notices) < maxNotices && !slices.Contains(e.Notices, notice) {
		e.Notices = append(e.Notices, notice)
	}
}

// Describe reads the repository's description of its environment. It runs nothing.
func Describe(ctx context.Context, r Request) (e Environment, err error) {
	config, pins, err := r.find(&e)
	if err != nil || e.From == job.FromRuntime {
		return e, err
	} else if err := r.Permit(e.From); err != nil {
		return e, err
	}
	if e.From == job.FromToolchains {
		base, err := r.OwnImages(ctx, r.RuntimeImage)
		if err != nil {
			return e, err
		}
		e.Stage = plan.From(r.Runtime.Image, base)
		return e, pins.Plan(ctx, e.Stage, r.OwnImages)
	}
	e.Stage, e.Container, err = devcontainer.Plan(ctx, devcontainer.Request{
		Repo: r.Repo, Path: config, Checkout: path.Join("/sandbox", r.Job.Repos[0].Dir()), Env: r.Job.Env, Secrets: r.Job.Environment.Secrets,
		Images: r.Images, Features: r.Features, Notify: e.notify,
	})
	if err != nil || r.Runtime.Tools == "" {
		return e, err
	}
	return e, r.addTools(ctx, &e)
}

// find sets the environment's source, and returns the path of its devcontainer.json or its pins.
func (r Request) find(e *Environment) (config string, pins toolchain.Pins, err error) {
	asked := r.Job.Environment
	if e.From = job.FromRuntime; asked.From == job.FromRuntime || r.Job.Image != "" {
		return "", nil, nil
	}
	if config = asked.Config; config == "" && asked.From != job.FromToolchains {
		config, err = devcontainer.Find(r.Repo)
	}
	if err != nil || config != "" {
		e.From = job.FromDevcontainer
		return path.Clean(config), nil, err
	} else if asked.From == job.FromDevcontainer {
		return "", nil, errors.New("it has no devcontainer.json")
	}
	if pins, err = toolchain.Read(r.Repo); len(pins) > 0 {
		e.From = job.FromToolchains
	} else if asked.From == job.FromToolchains {
		err = cmp.Or(err, errors.New("it pins no toolchain"))
	}
	return "", pins, err
}

// addTools copies the runtime's own programs into the image.
func (r Request) addTools(ctx context.Context, e *Environment) error {
	own, err := r.OwnImages(ctx, r.RuntimeImage)
	if err != nil || own.Digest == e.Stage.Root().Digest {
		return err
	}
	tools := plan.From(r.Runtime.Image, own).Files(copytar.Sources{Patterns: []string{r.Runtime.Tools}})
	e.Stage.Copy("copy "+r.Runtime.Tools+" from the runtime's image", tools, copytar.Destination{Path: r.Runtime.Tools + "/"})
	return nil
}
