package environment

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/environment/dockerfile"
	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/internal/imagestore"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
	"github.com/sandtrail/sandtrail/job"
)

// maxPrintedEnv bounds the variables that a program sets for its image.
const maxPrintedEnv = 64 * job.KiB

// Builder carries out one build. Each stage has a box of its own.
type Builder struct {
	// Job is the build's own.
	Job job.ID
	// Open returns a box of an image, with a writable root on a disk.
	Open    func(ctx context.Context, imageDigest string) (*executor.Helper, error)
	Images  *imagestore.Store
	Connect plan.Connector
	// Env is added to the variables of each program, which override it. Secrets has the values of those that were named.
	Env     []string
	Secrets map[string]string
	// Log gets a line for each step.
	Log io.Writer
	// What passes between the boxes is kept in Dir. Room bounds all of it together.
	Dir  string
	Room job.Size

	spool *spool.Spool
	// made has the images of the stages so far, and taken the files that later stages copy from them.
	made  map[*plan.Stage]plan.Image
	taken map[*plan.Input]executor.Content
}

// Build returns the image of a stage. A failure that is the repository's is an executor.Ended.
func (b *Builder) Build(ctx context.Context, target *plan.Stage) (plan.Image, error) {
	b.spool, b.made, b.taken = spool.New(b.Dir, 1<<20), map[*plan.Stage]plan.Image{}, map[*plan.Input]executor.Content{}
	defer b.spool.Close()
	order := target.Order()
	for _, stage := range order {
		if err := b.stage(ctx, stage, order); err != nil {
			return plan.Image{}, err
		}
	}
	return b.made[target], nil
}

func (b *Builder) stage(ctx context.Context, s *plan.Stage, order []*plan.Stage) error {
	base, config := s.Base, s.Config
	if s.Parent != nil {
		base = b.made[s.Parent]
	}
	fmt.Fprintln(b.Log, "==> FROM", s.From)
	box, err := b.Open(ctx, base.Digest)
	if err != nil {
		return err
	}
	defer box.Close()
	for _, op := range s.Ops {
		if err := b.run(ctx, box, op, &config); err != nil {
			return err
		}
	}
	needsImage := s == order[len(order)-1]
	for _, later := range order {
		needsImage = needsImage || later.Parent == s
		if err := b.takeFiles(ctx, box, s, later); err != nil {
			return err
		}
	}
	if !needsImage {
		return nil
	}
	sum := sha256.New()
	layer, err := b.keep(b.Room, func(to io.Writer) error { return box.WriteLayer(ctx, io.MultiWriter(to, sum)) })
	if err == nil {
		b.made[s], err = b.Images.Add(ctx, b.Job, base, config, imagestore.Layer{Content: layer, SHA256: hex.EncodeToString(sum.Sum(nil))})
	}
	return err
}

// takeFiles reads from a stage's box what a later stage copies from it.
func (b *Builder) takeFiles(ctx context.Context, box *executor.Helper, from, later *plan.Stage) (err error) {
	for _, op := range later.Ops {
		if op.Input == nil || op.Input.Stage != from {
			continue
		}
		pack := plan.FileOp(op.Name, copytar.Command{Pack: &op.Input.Sources}, nil)
		if b.taken[op.Input], err = b.keep(b.Room, func(to io.Writer) error {
			return box.Run(ctx, executor.Step{Name: op.Name, Argv: pack.Argv, Dir: pack.Dir, User: pack.User, Stdout: to}, false)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (b *Builder) run(ctx context.Context, box *executor.Helper, op plan.Op, config *plan.Image) (err error) {
	if !op.Quiet {
		fmt.Fprintln(b.Log, "==>", op.Name)
	}
	step := executor.Step{Name: op.Name, Argv: op.Argv, Env: slices.Concat(b.Env, op.Env), Dir: op.Dir, User: op.User}
	if (job.Job{Cmd: ":", Args: slices.Concat(step.Argv, step.Env, []string{step.Dir})}).Validate() != nil {
		return Failure("%s is too long, or is not UTF-8 without NUL characters", op.Name)
	}
	for variable, secret := range op.Secrets {
		step.Env = append(step.Env, variable+"="+b.Secrets[secret])
	}
	if op.Input != nil {
		if step.Stdin, err = b.input(ctx, op.Input); err != nil {
			return Failure("%s: %v", op.Name, err)
		}
	}
	if !op.SetsEnv {
		return box.Run(ctx, step, op.Offline)
	}
	printed, err := b.keep(maxPrintedEnv, func(to io.Writer) error {
		step.Stdout = to
		return box.Run(ctx, step, op.Offline)
	})
	if err != nil {
		return err
	} else if err := addVariables(ctx, config, printed); err != nil {
		return Failure("%s: %v", op.Name, err)
	}
	return nil
}

func addVariables(ctx context.Context, config *plan.Image, printed executor.Content) error {
	text, err := printed.Open(ctx)
	if err != nil {
		return err
	}
	defer text.Close()
	var variables map[string]string
	err = json.NewDecoder(text).Decode(&variables)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		config.Env = plan.WithVariable(config.Env, name, variables[name])
	}
	return cmp.Or(err, job.Job{Cmd: ":", Env: variables}.Validate(), dockerfile.CheckSize(config.Env))
}

func (b *Builder) input(ctx context.Context, in *plan.Input) (executor.Content, error) {
	switch {
	case in.Stage != nil:
		return b.taken[in], nil
	case in.URL != "":
		return b.download(ctx, in)
	case in.Secret != "":
		return b.keep(b.Room, plan.File("secret", 0o400, b.Secrets[in.Secret]).Pack)
	}
	return b.keep(b.Room, in.Pack)
}

func (b *Builder) download(ctx context.Context, in *plan.Input) (executor.Content, error) {
	body, err := plan.Download(ctx, b.Connect, in.URL)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	// The archive needs the file's size first.
	file := spool.New(b.Dir, 1<<20)
	defer file.Close()
	content, hash, err := file.Add(io.LimitReader(body, int64(b.Room)))
	if err != nil {
		return nil, err
	} else if in.SHA256 != "" && !strings.EqualFold(in.SHA256, hash) {
		return nil, fmt.Errorf("what was downloaded has the SHA-256 %s", hash)
	}
	address, _ := url.Parse(in.URL) // It has been fetched.
	return b.keep(b.Room, func(to io.Writer) error {
		reader, err := content.Open(ctx)
		if err != nil {
			return err
		}
		defer reader.Close()
		return copytar.PackFile(to, path.Base(address.Path), 0o600, content.Size(), reader)
	})
}

// keep returns what write writes, which may be up to limit bytes.
func (b *Builder) keep(limit job.Size, write func(io.Writer) error) (executor.Content, error) {
	start := b.spool.Size()
	out := &boundedWriter{Writer: b.spool, left: min(int64(limit), int64(b.Room)-start)}
	err := write(out)
	if out.left < 0 {
		return nil, Failure("the build's files and layers are larger than its disk limit of %v", b.Room)
	}
	return b.spool.Since(start), err
}

type boundedWriter struct {
	io.Writer
	left int64
}

func (w *boundedWriter) Write(data []byte) (int, error) {
	if w.left -= int64(len(data)); w.left < 0 {
		return 0, errors.New("it is too large")
	}
	return w.Writer.Write(data)
}

// Failure returns the error that ends a job as job.SetupFailed.
func Failure(format string, args ...any) error {
	return executor.Ended{Outcome: job.Outcome{Status: job.SetupFailed, Message: fmt.Sprintf(format, args...)}}
}
