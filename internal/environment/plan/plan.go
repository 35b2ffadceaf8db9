// Package plan describes a build as stages of programs to run, so that its key is known before anything runs.
package plan

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
)

// Image is an image's configuration. That of a Stage has no digest.
type Image = docker.ImageConfig

// Images finds images by name, within the operator's policy.
type Images func(ctx context.Context, name string) (Image, error)

// Stage makes one image from another.
type Stage struct {
	// From is the base's name. Base is the image, unless Parent makes it.
	From   string
	Base   Image
	Parent *Stage
	Ops    []Op
	// Config is that of the result.
	Config Image

	key string
}

// Op is a program to run in a stage's box.
type Op struct {
	// Name is what the log and a failure call it. An Op that only serves another is Quiet.
	Name      string `json:"-"`
	Quiet     bool   `json:"-"`
	Argv, Env []string
	Dir, User string
	Offline   bool
	// Secrets maps further variables to the names of the job's secrets.
	Secrets map[string]string
	// SetsEnv says that the program prints a JSON object of variables, which the stage's image gets.
	SetsEnv bool
	Input   *Input
}

// Input is a tar archive for an Op's standard input. Exactly one of Pack, Stage, URL and Secret is set.
type Input struct {
	// Hash stands for what Pack writes, or for the Stage.
	Hash string
	Pack func(io.Writer) error `json:"-"`
	// Sources are taken from the result of Stage.
	Stage   *Stage `json:"-"`
	Sources copytar.Sources
	// URL is a file to download, whose SHA256 is checked if it is set.
	URL, SHA256 string
	// Secret is the name of one of the job's.
	Secret string
}

// From returns a stage that starts from an image.
func From(name string, base Image) *Stage {
	config := Image{Env: base.Env, User: base.User, WorkingDir: base.WorkingDir, Shell: base.Shell, Labels: base.Labels}
	return &Stage{From: name, Base: base, Config: config}
}

// Extend returns a stage that starts from the result of s, which must not be changed afterwards.
func (s *Stage) Extend(name string) *Stage { return &Stage{From: name, Parent: s, Config: s.Config} }

// SetEnv sets a variable of the result's.
func (s *Stage) SetEnv(name, value string) { s.Config.Env = WithVariable(s.Config.Env, name, value) }

// Variable returns the last value that some variables have for a name.
func Variable(env []string, name string) (value string, found bool) {
	for _, entry := range slices.Backward(env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

// WithVariable returns a copy of some variables in which one has a value.
func WithVariable(env []string, name, value string) []string {
	others := slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	return append(others, name+"="+value)
}

// FileOp returns an Op that has the guest program act on files, as root.
func FileOp(name string, command copytar.Command, input *Input) Op {
	return Op{Name: name, Argv: append([]string{executor.GuestProgram}, command.Args()...), Dir: "/", User: "0", Input: input}
}

// Copy adds an Op that unpacks an input, or with a nil one, only makes the folder.
func (s *Stage) Copy(name string, input *Input, to copytar.Destination) {
	s.Ops = append(s.Ops, FileOp(name, copytar.Command{Unpack: &to}, input))
}

// Packed returns the input that pack writes. It calls pack now, for the hash, and again if the build runs.
func Packed(ctx context.Context, pack func(io.Writer) error) (*Input, error) {
	sum := sha256.New()
	err := pack(cancellable{ctx, sum})
	return &Input{Hash: hex.EncodeToString(sum.Sum(nil)), Pack: pack}, err
}

type cancellable struct {
	ctx context.Context //nolint:containedctx // Write takes none.
	io.Writer
}

func (c cancellable) Write(data []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Writer.Write(data)
}

// File returns an input of one file.
func File(name string, mode fs.FileMode, text string) *Input {
	input, _ := Packed(context.Background(), func(to io.Writer) error { // Nothing can fail but the writer.
		return copytar.PackFile(to, name, mode, int64(len(text)), strings.NewReader(text))
	})
	return input
}

// Files returns an input from the stage's result. The stage must not be changed afterwards.
func (s *Stage) Files(sources copytar.Sources) *Input {
	return &Input{Hash: s.Key(), Stage: s, Sources: sources}
}

// Key is the hash of all that the stage reads. The stage must not be changed afterwards.
func (s *Stage) Key() string {
	if s.key != "" {
		return s.key
	}
	sum, base := sha256.New(), s.Base.Digest
	if s.Parent != nil {
		base = s.Parent.Key()
	}
	fmt.Fprintln(sum, base)
	out := json.NewEncoder(sum)
	for _, op := range s.Ops {
		_ = out.Encode(op) // It has only strings and booleans.
	}
	_ = out.Encode(s.Config)
	s.key = hex.EncodeToString(sum.Sum(nil))
	return s.key
}

// Order returns the stages that s needs, each after those that it needs in turn, and then s.
func (s *Stage) Order() (order []*Stage) {
	var visit func(*Stage)
	visit = func(next *Stage) {
		if next == nil || slices.Contains(order, next) {
			return
		}
		visit(next.Parent)
		for _, op := range next.Ops {
			if op.Input != nil {
				visit(op.Input.Stage)
			}
		}
		order = append(order, next)
	}
	visit(s)
	return order
}

// Root returns the image that s starts from, through all its parents.
func (s *Stage) Root() Image {
	for s.Parent != nil {
		s = s.Parent
	}
	return s.Base
}

// String lists the build for the record.
func (s *Stage) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "# key %s\n", s.Key())
	for _, stage := range s.Order() {
		fmt.Fprintln(&text, strings.TrimSpace("FROM "+stage.From+" "+stage.Base.Digest))
		for _, op := range stage.Ops {
			argv, _ := json.Marshal(op.Argv) // They are strings.
			if fmt.Fprintf(&text, "%s\n  %s\n", op.Name, argv); op.Input != nil && op.Input.Hash != "" {
				fmt.Fprintf(&text, "  input %s\n", op.Input.Hash)
			}
		}
	}
	return strings.ToValidUTF8(text.String(), "\uFFFD")
}
