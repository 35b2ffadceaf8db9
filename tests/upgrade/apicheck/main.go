// Command apicheck lists the incompatible changes between the Go APIs of two versions of a module, and
// exits with 1 if there are any.
//
//	apicheck OLD_FOLDER NEW_FOLDER
//
// The rules are those of apidiff. Its own command compares one package at a time, even with -m, so it
// reports a type that became an alias of one in another package as changed, and does not look inside
// that type. apicheck hands apidiff each version as a single package, in which it follows every alias.
package main

import (
	"errors"
	"fmt"
	"go/types"
	"os"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

// exportedPrefix makes a name such as "job.Result" start with a capital, so that it counts as exported.
const exportedPrefix = "API:"

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: apicheck OLD_FOLDER NEW_FOLDER")
		os.Exit(2)
	}
	changes, err := incompatibleChanges(os.Args[1], os.Args[2])
	if err != nil {
		fmt.Fprintln(os.Stderr, "apicheck:", err)
		os.Exit(2)
	}
	if len(changes) > 0 {
		fmt.Printf("These changes break programs that were written against the release:\n%s\n", strings.Join(changes, "\n"))
		os.Exit(1)
	}
}

func incompatibleChanges(oldDir, newDir string) (changes []string, err error) {
	before, err := loadAsOnePackage(oldDir)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", oldDir, err)
	}
	after, err := loadAsOnePackage(newDir)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", newDir, err)
	}
	for _, change := range apidiff.Changes(before, after).Changes {
		if !change.Compatible {
			changes = append(changes, strings.ReplaceAll(change.Message, exportedPrefix, ""))
		}
	}
	return changes, nil
}

// loadAsOnePackage moves the declarations of a module's packages into one, each named after its folder.
// Those of internal packages become unexported: they may be renamed, and are compared only where the API uses them.
func loadAsOnePackage(dir string) (*types.Package, error) {
	loaded, err := packages.Load(&packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}, "./...")
	if err != nil {
		return nil, err
	} else if len(loaded) == 0 {
		return nil, errors.New("it holds no Go packages")
	}
	merged := types.NewPackage("api", "api")
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			return nil, p.Errors[0]
		}
		folder := strings.TrimPrefix(p.PkgPath, p.Module.Path+"/")
		importable := p.Name != "main" && !slices.Contains(strings.Split(folder, "/"), "internal")
		for _, name := range p.Types.Scope().Names() {
			object, qualified := p.Types.Scope().Lookup(name), folder+"."+name
			if importable && object.Exported() {
				qualified = exportedPrefix + qualified
			}
			merged.Scope().Insert(move(object, merged, qualified))
		}
	}
	return merged, nil
}

func move(object types.Object, to *types.Package, name string) types.Object {
	switch object := object.(type) {
	case *types.TypeName:
		// Every use of the type points at this object, so it is changed in place.
		*object = *types.NewTypeName(object.Pos(), to, name, object.Type())
		return object
	case *types.Const:
		return types.NewConst(object.Pos(), to, name, object.Type(), object.Val())
	case *types.Func:
		return types.NewFunc(object.Pos(), to, name, object.Signature())
	default:
		return types.NewVar(object.Pos(), to, name, object.Type())
	}
}
