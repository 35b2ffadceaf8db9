package devcontainer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/environment/dockerfile"
	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
)

const (
	maxFeatures = 64
	featureFile = "devcontainer-feature.json"
	featureDir  = "/tmp/devcontainer-feature"
)

// options are those given for a feature. A string stands for its version, and true for its defaults.
type options map[string]scalar

func (o *options) UnmarshalJSON(data []byte) error {
	switch data[0] {
	case '{':
		return json.Unmarshal(data, (*map[string]scalar)(o))
	case '"':
		var version scalar
		err := json.Unmarshal(data, &version)
		*o = options{"version": version}
		return err
	case 't', 'n':
		return nil
	}
	return mistyped[options]("must give each feature an object of options")
}

// feature is a devcontainer-feature.json, and what the devcontainer asks of it.
type feature struct {
	settings
	Options map[string]struct {
		Default scalar `json:"default"`
	} `json:"options"`
	DependsOn     map[string]options `json:"dependsOn"`
	InstallsAfter []string           `json:"installsAfter"`

	reference string
	given     options
	files     *plan.Input
	// envOrder has the names in ContainerEnv as the file has them, since each can use those before it.
	envOrder []string
}

// features returns the devcontainer's and those that they depend on, in the order in which to install them.
func (r Request) features(ctx context.Context, c config, v *variables) (all []*feature, err error) {
	var add func(wanted map[string]options) error
	add = func(wanted map[string]options) error {
		for _, reference := range slices.Sorted(maps.Keys(wanted)) {
			given := options{}
			for name, value := range wanted[reference] {
				given[name] = scalar(v.substitute(string(value)))
			}
			if slices.ContainsFunc(all, func(f *feature) bool { return f.reference == reference && maps.Equal(f.given, given) }) {
				continue
			} else if len(all) == maxFeatures {
				return fmt.Errorf("there are more than %d features", maxFeatures)
			}
			f, err := r.feature(ctx, reference)
			if err != nil {
				return fmt.Errorf("the feature %.200s: %w", reference, err)
			}
			f.given, all = given, append(all, f)
			if err := add(f.DependsOn); err != nil {
				return err
			}
		}
		return nil
	}
	if err := add(c.Features); err != nil {
		return nil, err
	}
	return installOrder(all, c.FeatureOrder)
}

func (r Request) feature(ctx context.Context, reference string) (f *feature, err error) {
	f = &feature{reference: reference, settings: settings{origin: fmt.Sprintf("the feature %.200s", reference)}}
	var text string
	if dir := r.inRepo(reference); strings.HasPrefix(reference, "./") || strings.HasPrefix(reference, "../") {
		if text, err = plan.ReadText(r.Repo, path.Join(dir, featureFile)); err == nil {
			f.files, err = plan.Packed(ctx, func(to io.Writer) error {
				return copytar.Pack(to, r.Repo, copytar.Sources{Patterns: []string{dir}}, nil)
			})
		}
	} else {
		text, f.files, err = r.Features.get(ctx, reference)
	}
	if err != nil {
		return nil, err
	}
	found, err := decode(text, f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", featureFile, err)
	}
	f.envOrder = slices.Sorted(maps.Keys(f.ContainerEnv))
	slices.SortStableFunc(f.envOrder, func(a, b string) int {
		return cmp.Compare(strings.Index(string(found["containerEnv"]), `"`+a+`"`), strings.Index(string(found["containerEnv"]), `"`+b+`"`))
	})
	r.noteLeftOut(f.origin, found.leftOut())
	return f, nil
}

var versionSuffix = regexp.MustCompile(`(@sha256:\w+|:[\w.-]+)$`)

// is reports whether a reference names the feature, in any version.
func (f *feature) is(reference string) bool {
	bare := func(name string) string { return strings.ToLower(path.Clean(versionSuffix.ReplaceAllString(name, ""))) }
	return bare(f.reference) == bare(reference)
}

// installOrder follows the specification's rounds: each takes the features that wait for no other, or of those, the one
// that comes first in the devcontainer's own order.
func installOrder(waiting []*feature, preferred []string) (order []*feature, err error) {
	rank := func(f *feature) int {
		if at := slices.IndexFunc(preferred[:min(len(preferred), maxFeatures)], f.is); at >= 0 {
			return at
		}
		return len(preferred)
	}
	for len(waiting) > 0 {
		ready := slices.DeleteFunc(slices.Clone(waiting), func(f *feature) bool {
			earlier := slices.AppendSeq(slices.Clip(f.InstallsAfter[:min(len(f.InstallsAfter), maxFeatures)]), maps.Keys(f.DependsOn))
			return slices.ContainsFunc(waiting, func(other *feature) bool { return !other.is(f.reference) && slices.ContainsFunc(earlier, other.is) })
		})
		if len(ready) == 0 {
			return nil, fmt.Errorf("features wait for each other, among them %.200s", waiting[0].reference)
		}
		slices.SortStableFunc(ready, func(a, b *feature) int {
			return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.reference, b.reference))
		})
		first := rank(ready[0])
		ready = slices.DeleteFunc(ready, func(f *feature) bool { return rank(f) != first })
		order, waiting = append(order, ready...), slices.DeleteFunc(waiting, func(f *feature) bool { return slices.Contains(ready, f) })
	}
	return order, nil
}

var (
	notInName     = regexp.MustCompile(`\W`)
	leadingDigits = regexp.MustCompile(`^[\d_]+`)
)

// installScript finds the users' homes, which an earlier feature may have made.
const installScript = `home() {
  while IFS=: read -r name _ id _ _ dir _; do
    if [ "$name" = "$1" ] || [ "$id" = "$1" ]; then echo "$dir"; return; fi
  done < /etc/passwd
}
export _REMOTE_USER_HOME="$(home "$_REMOTE_USER")" _CONTAINER_USER_HOME="$(home "$_CONTAINER_USER")"
chmod +x install.sh && ./install.sh && cd / && rm -rf ` + featureDir

// install adds the feature to a stage.
func (f *feature) install(stage *plan.Stage, containerUser, remoteUser string) error {
	for _, name := range f.envOrder {
		value, err := dockerfile.Expand(`"`+string(f.ContainerEnv[name])+`"`, stage.Config.Env)
		if err = cmp.Or(err, dockerfile.CheckSize(stage.Config.Env)); err != nil {
			return fmt.Errorf("%s: containerEnv.%.70s: %w", f.origin, name, err)
		}
		stage.SetEnv(name, value)
	}
	values := maps.Clone(f.given)
	for name, option := range f.Options {
		if _, given := values[name]; !given {
			values[name] = option.Default
		}
	}
	bare := func(user string) string { return strings.Split(user, ":")[0] }
	env := append(slices.Clip(stage.Config.Env), "_REMOTE_USER="+bare(remoteUser), "_CONTAINER_USER="+bare(containerUser))
	for _, name := range slices.Sorted(maps.Keys(values)) {
		env = append(env, strings.ToUpper(leadingDigits.ReplaceAllString(notInName.ReplaceAllString(name, "_"), "_"))+"="+string(values[name]))
	}
	stage.Copy(f.origin, f.files, copytar.Destination{Path: featureDir + "/"})
	stage.Ops[len(stage.Ops)-1].Quiet = true
	stage.Ops = append(stage.Ops, plan.Op{Name: f.origin, Argv: []string{"/bin/sh", "-c", installScript}, Env: env, Dir: featureDir, User: "0"})
	return dockerfile.CheckSize(env)
}
