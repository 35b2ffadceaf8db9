package imagebuild

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/images"
)

const prefix = "sandtrail/"

var (
	baseArgument = regexp.MustCompile(`(?m)^ARG BASE=(\S+)`)
	parentImage  = regexp.MustCompile(`(?m)^(?:ARG BASE=|FROM )` + prefix + `(\S+)`)
)

// recipe is one folder of images.Recipes.
type recipe struct {
	files map[string][]byte
	// base is the default of its BASE argument, if it has one, and parents names the recipes that it builds on.
	base    string
	parents []string
	// hash covers the parents too.
	hash string
}

// Names lists the recipes.
func Names() []string {
	entries, _ := fs.ReadDir(images.Recipes, ".")
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// RecipeOf returns the name of the recipe that makes an image, if one does.
func RecipeOf(image string) (string, bool) {
	name, ours := strings.CutPrefix(image, prefix)
	return name, ours && slices.Contains(Names(), name)
}

func readRecipe(name string) (recipe, error) {
	entries, err := fs.ReadDir(images.Recipes, name)
	if err != nil {
		return recipe{}, fmt.Errorf("there is no recipe %q; there are %s", name, strings.Join(Names(), ", "))
	}
	r, sum := recipe{files: map[string][]byte{}}, sha256.New()
	for _, entry := range entries {
		if r.files[entry.Name()], err = fs.ReadFile(images.Recipes, name+"/"+entry.Name()); err != nil {
			return r, err
		}
		fmt.Fprintf(sum, "%q %q", entry.Name(), r.files[entry.Name()])
	}
	dockerfile := string(r.files["Dockerfile"])
	if found := baseArgument.FindStringSubmatch(dockerfile); found != nil {
		r.base = found[1]
	}
	for _, found := range parentImage.FindAllStringSubmatch(dockerfile, -1) {
		parent, err := readRecipe(found[1])
		if err != nil {
			return r, err
		}
		r.parents = append(r.parents, found[1])
		fmt.Fprint(sum, parent.hash)
	}
	r.hash = fmt.Sprintf("%x", sum.Sum(nil))
	return r, nil
}
