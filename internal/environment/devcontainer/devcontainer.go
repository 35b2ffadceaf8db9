package devcontainer

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/environment/dockerfile"
	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// metadataLabel is where an image has settings of its own.
	metadataLabel = "devcontainer.metadata"
	maxMetadata   = 100
	// workspacesDir is where the specification puts a repository by default.
	workspacesDir = "/workspaces/"
)

// Request names a devcontainer.json.
type Request struct {
	Repo fs.FS
	// Path is the file's in Repo, and Checkout is Repo's own in the box.
	Path, Checkout string
	// Env has the job's variables, and Secrets names those of its secrets that the build may have.
	Env      map[string]string
	Secrets  []string
	Images   plan.Images
	Features Downloads
	// Notify is told of whatever is left out.
	Notify func(format string, args ...any)
}

// Container is how jobs run in a devcontainer's image.
type Container struct {
	User    string   `json:"user"`
	Workdir string   `json:"workdir"`
	Env     []string `json:"env,omitempty"`
	// Create runs once, and Start after it and whenever a workspace is resumed. The commands of a group run side by side.
	Create [][]Command `json:"-"`
	Start  [][]Command `json:"start,omitempty"`
}

// Plan returns the stage that makes a devcontainer's image, which has no Ops if its base will do.
func Plan(ctx context.Context, r Request) (*plan.Stage, Container, error) {
	var c config
	text, err := plan.ReadText(r.Repo, r.Path)
	if err != nil {
		return nil, Container{}, err
	}
	found, err := decode(text, &c)
	if found.has("dockerComposeFile") {
		err = errors.New("it is based on Docker Compose (dockerComposeFile), which is not supported; give image or build in its place")
	}
	if err != nil {
		return nil, Container{}, fmt.Errorf("%s: %w", r.Path, err)
	}
	leftOut := found.leftOut()
	if len(c.Build.Options) > 0 {
		leftOut = append(leftOut, "build.options")
	}
	r.noteLeftOut(r.Path, leftOut)
	if unknown := found.unknown(); len(unknown) > 0 {
		r.Notify("%s has keys that are not known, and so are left out: %.300s", r.Path, strings.Join(unknown, ", "))
	}
	// The specification's default folder needs a link, and so a build. Only a file that names it pays for that.
	if c.WorkspaceFolder == "" && c.WorkspaceMount == "" && strings.Contains(text, workspacesDir) {
		c.WorkspaceFolder = workspacesDir + path.Base(r.Checkout)
	}
	return r.plan(ctx, c)
}

func (r Request) noteLeftOut(origin string, names []string) {
	if len(names) > 0 {
		r.Notify("%s has settings that would act on the host, and so are left out: %s", origin, strings.Join(names, ", "))
	}
}

func (r Request) plan(ctx context.Context, c config) (_ *plan.Stage, container Container, err error) {
	v := &variables{local: r.Env, checkout: r.Checkout, workspace: r.Checkout}
	link, target, err := r.placeWorkspace(c, v)
	if err != nil {
		return nil, container, fmt.Errorf("%s: %w", r.Path, err)
	}
	stage, err := r.base(ctx, c, v)
	if err != nil {
		return nil, container, err
	}
	all, err := r.metadata(stage.Config.Labels[metadataLabel])
	if err != nil {
		return nil, container, fmt.Errorf("the image's label %s: %w", metadataLabel, err)
	}
	var containerUser, remoteUser string
	for _, s := range append(slices.Clip(all), c.settings) {
		containerUser, remoteUser = cmp.Or(v.substitute(s.ContainerUser), containerUser), cmp.Or(v.substitute(s.RemoteUser), remoteUser)
	}
	containerUser = cmp.Or(containerUser, stage.Config.User, "root")
	container.User, container.Workdir = cmp.Or(remoteUser, containerUser), v.workspace

	features, err := r.features(ctx, c, v)
	for _, f := range features {
		err = cmp.Or(err, f.install(stage, containerUser, container.User))
		all = append(all, f.withoutEnv())
	}
	if err != nil {
		return nil, container, fmt.Errorf("%s: %w", r.Path, err)
	} else if link != "" {
		addLink(stage, link, target)
	}
	all = append(all, c.settings)
	container.Env = v.environment(stage.Config.Env, all)
	container.Create, container.Start = lifecycle(all, v.substitute)
	if err := cmp.Or(v.err(), container.validate()); err != nil {
		return nil, container, fmt.Errorf("%s: %w", r.Path, err)
	}
	return stage, container, nil
}

// withoutEnv is for a feature, whose variables are in the image.
func (s settings) withoutEnv() settings {
	s.ContainerEnv, s.RemoteEnv = nil, nil
	return s
}

// validate holds the commands and variables to the limits of a job's own.
func (c Container) validate() error {
	asJob := job.Job{Cmd: ":", Args: []string{c.User, c.Workdir}}
	for _, group := range slices.Concat(c.Create, c.Start) {
		for _, command := range group {
			asJob.Args = append(asJob.Args, command.Argv...)
		}
	}
	if asJob.Args = append(asJob.Args, c.Env...); asJob.Validate() != nil {
		return errors.New("its commands and variables are too long, or hold a NUL character")
	}
	return nil
}

// placeWorkspace sets the workspace's folder, and returns where the image needs a link to the checkout or its
// parent, if it does.
func (r Request) placeWorkspace(c config, v *variables) (link, target string, err error) {
	target = r.Checkout
	for part := range strings.SplitSeq(c.WorkspaceMount, ",") {
		switch key, value, _ := strings.Cut(strings.TrimSpace(part), "="); key {
		case "target", "dst", "destination":
			link = v.substitute(value)
		case "source", "src":
			if source := path.Clean(v.substitute(value)); source == path.Dir(r.Checkout) {
				target = source
			} else if source != r.Checkout {
				r.Notify("%s: the source of workspaceMount is left out, and its target gets the repository", r.Path)
			}
		}
	}
	if c.WorkspaceFolder == "" && link == "" {
		return "", "", nil
	}
	v.workspace = path.Clean(cmp.Or(v.substitute(c.WorkspaceFolder), link+strings.TrimPrefix(r.Checkout, target)))
	if below, found := strings.CutPrefix(v.workspace, workspacesDir); link == "" && found {
		name, _, _ := strings.Cut(below, "/")
		link = workspacesDir + name
	}
	switch link = path.Clean(cmp.Or(link, v.workspace)); {
	case !path.IsAbs(v.workspace) || !path.IsAbs(link) || link == "/":
		return "", "", errors.New("workspaceFolder and the target of workspaceMount must be absolute paths, and not /")
	case strings.HasPrefix(link+"/", r.Checkout+"/"):
		return "", "", nil
	case strings.HasPrefix(link+"/", "/sandbox/") || strings.HasPrefix(link+"/", "/tmp/"):
		return "", "", fmt.Errorf("the workspace cannot be at %.200s, which every job has anew; give the repository that path instead", link)
	}
	return link, target, nil
}

// addLink replaces whatever the image has at a path with a link, as a mount would cover it.
func addLink(stage *plan.Stage, at, target string) {
	name := "link " + at + " to the repository"
	removal := plan.FileOp(name, copytar.Command{Remove: at}, nil)
	removal.Quiet = true
	input, _ := plan.Packed(context.Background(), func(to io.Writer) error { // Nothing can fail but the writer.
		out := tar.NewWriter(to)
		return cmp.Or(out.WriteHeader(&tar.Header{Name: path.Base(at), Typeflag: tar.TypeSymlink, Linkname: target}), out.Close())
	})
	stage.Ops = append(stage.Ops, removal)
	stage.Copy(name, input, copytar.Destination{Path: path.Dir(at) + "/"})
}

// base returns the stage of the image or the Dockerfile.
func (r Request) base(ctx context.Context, c config, v *variables) (*plan.Stage, error) {
	file := v.substitute(cmp.Or(c.Build.Dockerfile, c.Dockerfile))
	if name := v.substitute(c.Image); file == "" && name == "" {
		return nil, fmt.Errorf("%s has neither image nor build.dockerfile", r.Path)
	} else if file == "" {
		image, err := r.Images(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.Path, err)
		}
		return plan.From(name, image), nil
	}
	args := map[string]string{}
	for name, value := range c.Build.Args {
		args[name] = v.substitute(string(value))
	}
	return dockerfile.Plan(ctx, dockerfile.Build{
		Files: r.Repo, Path: r.inRepo(file), Context: r.inRepo(v.substitute(cmp.Or(c.Build.Context, c.Context, "."))),
		Args: args, Target: v.substitute(c.Build.Target), Secrets: r.Secrets, Images: r.Images, Notify: r.Notify,
	})
}

// inRepo resolves a path that the devcontainer.json gives.
func (r Request) inRepo(name string) string {
	if below, found := strings.CutPrefix(name+"/", r.Checkout+"/"); found {
		return path.Clean(below)
	}
	return path.Join(path.Dir(r.Path), strings.ReplaceAll(name, `\`, "/"))
}

// metadata reads an image's label, which has one object of settings or a list of them.
func (r Request) metadata(label string) (all []settings, err error) {
	var entries []json.RawMessage
	if label != "" && json.Unmarshal([]byte(label), &entries) != nil {
		entries = []json.RawMessage{json.RawMessage(label)}
	} else if len(entries) > maxMetadata {
		return nil, fmt.Errorf("it has more than %d entries", maxMetadata)
	}
	var leftOut []string
	for _, entry := range entries {
		s := settings{origin: "the image"}
		found, err := decode(string(entry), &s)
		if err != nil {
			return nil, err
		}
		all, leftOut = append(all, s), append(leftOut, found.leftOut()...)
	}
	slices.Sort(leftOut)
	r.noteLeftOut("the image", slices.Compact(leftOut))
	return all, nil
}

// environment returns what containerEnv and then remoteEnv add to an image's variables. A later entry wins.
func (v *variables) environment(image []string, all []settings) (env []string) {
	v.container = image
	for _, s := range all {
		for _, name := range slices.Sorted(maps.Keys(s.ContainerEnv)) {
			env = append(env, name+"="+v.substitute(string(s.ContainerEnv[name])))
		}
	}
	v.container = slices.Concat(image, env)
	for _, s := range all {
		for _, name := range slices.Sorted(maps.Keys(s.RemoteEnv)) {
			env = append(env, name+"="+v.substitute(string(*cmp.Or(s.RemoteEnv[name], new(scalar)))))
		}
	}
	return env
}
