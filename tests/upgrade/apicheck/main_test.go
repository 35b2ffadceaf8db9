package main

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

const before = `
-- a/a.go --
package a
type Shape struct{ Size int; Kind Kind }
func (Shape) Area() int { return 0 }
type Kind string
const Round Kind = "round"
type Backend interface{ Start(Shape) error }
-- b/b.go --
package b
import "example.test/m/a"
type Backend struct{}
func (*Backend) Start(a.Shape) error { return nil }
func New() *Backend { return nil }
-- internal/c/c.go --
package c
func Gone() {}
`

// aliased has the same API as before, with its types renamed and moved to a public and an internal package.
const aliased = `
-- a/a.go --
package a
import ("example.test/m/box"; "example.test/m/internal/kind")
type Shape = box.Spec
type Kind = kind.Name
const Round Kind = "round"
type Backend = box.Starter
-- box/box.go --
package box
import "example.test/m/internal/kind"
type Spec struct{ Size int; Kind kind.Name; Added bool }
func (Spec) Area() int { return 0 }
type Starter interface{ Start(Spec) error }
-- internal/kind/kind.go --
package kind
type Name string
-- b/b.go --
package b
import "example.test/m/box"
type Backend struct{}
func (*Backend) Start(box.Spec) error { return nil }
func New() *Backend { return nil }
`

func writeModule(t *testing.T, files string) string {
	t.Helper()
	dir := t.TempDir()
	tree, err := txtar.FS(txtar.Parse([]byte(files + "-- go.mod --\nmodule example.test/m\ngo 1.26\n")))
	if err == nil {
		err = os.CopyFS(dir, tree)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestChanges(t *testing.T) {
	old := writeModule(t, before)
	for name, test := range map[string]struct{ from, to, want string }{
		"only aliases":                   {},
		"a removed alias":                {"type Shape = box.Spec", "", "a.Shape: removed"},
		"a copy in place of an alias":    {"type Shape = box.Spec", "type Shape box.Spec", "Start: changed"},
		"a removed function":             {"func New()", "func Make()", "b.New: removed"},
		"a package made internal":        {"-- b/b.go", "-- internal/b/b.go", "b.Backend: removed"},
		"a changed constant":             {`"round"`, `"oval"`, "a.Round: value changed"},
		"a removed field behind alias":   {"Size int;", "", "a.Shape.Size: removed"},
		"a removed method behind alias":  {"Area()", "Volume()", "Area: removed"},
		"a wider interface behind alias": {"Start(Spec) error }", "Start(Spec) error; Stop() }", "Stop: added"},
		"an added method behind alias":   {"type Name string", "type Name string\nfunc (Name) Added() {}", ""},
		"a changed parameter":            {"Start(box.Spec)", "Start(*box.Spec)", "Start: changed"},
	} {
		t.Run(name, func(t *testing.T) {
			changes, err := incompatibleChanges(old, writeModule(t, strings.Replace(aliased, test.from, test.to, 1)))
			if err != nil {
				t.Fatal(err)
			}
			if got := strings.Join(changes, "\n"); !strings.Contains(got, test.want) || (test.want == "" && got != "") {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestCodeThatDoesNotCompileIsAnError(t *testing.T) {
	if _, err := incompatibleChanges(writeModule(t, before), writeModule(t, before+"func Broken() Unknown\n")); err == nil {
		t.Error("there was no error")
	}
}
