// Package toolchain plans the installation of the versions that a repository pins, with mise.
package toolchain

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"

	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
)

// miseImage has mise in /opt/mise.
const miseImage = "sandtrail/mise"

const pinsDir = "/tmp/pins"

//go:embed install.sh
var installScript string

// Pins has the text of each file that mise is to read, by name.
type Pins map[string]string

// Read returns the pins at the top of a repository. Of go.mod it takes only the version, so that a new dependency
// builds nothing.
func Read(repo fs.FS) (Pins, error) {
	pins := Pins{}
	for name := range strings.FieldsSeq(".tool-versions mise.toml .mise.toml .nvmrc .node-version .python-version .go-version go.mod rust-toolchain.toml rust-toolchain") {
		text, err := plan.ReadText(repo, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		// With CR alone as its line ending, a file that starts with a comment would pin nothing.
		switch text = strings.TrimSpace(strings.ReplaceAll(text, "\r", "\n")); {
		case name == "go.mod":
			if name = ".go-version"; pins[name] != "" {
				continue
			} else if text, err = goVersion(text); err != nil {
				return nil, err
			}
		case name == "rust-toolchain" && text != "":
			if name = "rust-toolchain.toml"; !strings.Contains(text, "[toolchain]") {
				text = fmt.Sprintf("[toolchain]\nchannel = %q", text)
			}
		}
		if text != "" {
			pins[name] = text + "\n"
		}
	}
	return pins, nil
}

func goVersion(text string) (string, error) {
	file, err := modfile.ParseLax("go.mod", []byte(text), nil)
	if err != nil {
		return "", err
	}
	for _, statement := range file.Syntax.Stmt { // ParseLax passes over the toolchain.
		if line, ok := statement.(*modfile.Line); ok && len(line.Token) == 2 && line.Token[0] == "toolchain" && line.Token[1] != "default" {
			return strings.TrimPrefix(line.Token[1], "go"), nil
		}
	}
	if file.Go == nil {
		return "", nil
	}
	return file.Go.Version, nil
}

// Plan adds the toolchains to a stage. It reads nothing of the repository but the pins.
func (p Pins) Plan(ctx context.Context, s *plan.Stage, images plan.Images) error {
	mise, err := images(ctx, miseImage)
	if err != nil {
		return err
	}
	s.Copy("copy mise", plan.From(miseImage, mise).Files(copytar.Sources{Patterns: []string{"/opt/mise"}}), copytar.Destination{Path: "/tmp/mise/"})
	for _, name := range slices.Sorted(maps.Keys(p)) {
		s.Copy("copy "+name, plan.File(name, 0o644, p[name]), copytar.Destination{Path: pinsDir + "/"})
	}
	s.Ops = append(s.Ops,
		plan.Op{Name: "mise install", Argv: []string{"bash", "-c", installScript}, Env: s.Config.Env, Dir: pinsDir, User: "0"},
		// Cargo writes to its home, which for a job must be under /sandbox.
		plan.Op{Name: "mise env", Argv: []string{"grep", "-v", `^ *"CARGO_HOME"`, "/tmp/env.json"}, Dir: "/", User: "0", SetsEnv: true, Quiet: true},
	)
	return nil
}
