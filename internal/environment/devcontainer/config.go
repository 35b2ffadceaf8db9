// Package devcontainer reads a repository's devcontainer.json and its features, as the Development Container
// Specification describes them, and plans the image.
package devcontainer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// maxDepth bounds the nesting of a file, which its parser follows by recursion.
const maxDepth = 10_000

// settings are those that a devcontainer.json, a feature and an image's metadata can all have.
type settings struct {
	ContainerEnv  map[string]scalar  `json:"containerEnv"`
	RemoteEnv     map[string]*scalar `json:"remoteEnv"`
	ContainerUser string             `json:"containerUser"`
	RemoteUser    string             `json:"remoteUser"`

	OnCreate      command `json:"onCreateCommand"`
	UpdateContent command `json:"updateContentCommand"`
	PostCreate    command `json:"postCreateCommand"`
	PostStart     command `json:"postStartCommand"`
	PostAttach    command `json:"postAttachCommand"`

	// origin says, for a message, where they are from. It is empty for the devcontainer.json.
	origin string
}

// config is a devcontainer.json.
type config struct {
	settings
	Image string `json:"image"`
	Build struct {
		Dockerfile string            `json:"dockerfile"`
		Context    string            `json:"context"`
		Target     string            `json:"target"`
		Args       map[string]scalar `json:"args"`
		Options    []string          `json:"options"`
	} `json:"build"`
	// Dockerfile and Context are the earlier places of those in Build.
	Dockerfile string `json:"dockerFile"`
	Context    string `json:"context"`

	Features        map[string]options `json:"features"`
	FeatureOrder    []string           `json:"overrideFeatureInstallOrder"`
	WorkspaceFolder string             `json:"workspaceFolder"`
	WorkspaceMount  string             `json:"workspaceMount"`
}

var (
	// hostKeys would act on the host, or on the engine's start of the container.
	hostKeys = strings.Fields("initializeCommand mounts runArgs privileged capAdd securityOpt appPort forwardPorts hostRequirements entrypoint")
	// knownKeys are read, or concern only an editor.
	knownKeys = strings.Fields(`image build dockerFile context features overrideFeatureInstallOrder workspaceFolder workspaceMount
		containerEnv remoteEnv containerUser remoteUser onCreateCommand updateContentCommand postCreateCommand postStartCommand postAttachCommand
		$schema name customizations settings extensions portsAttributes otherPortsAttributes shutdownAction waitFor overrideCommand
		updateRemoteUserUID userEnvProbe init secrets`)
)

// scalar is a string, which may be written as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	switch {
	case data[0] == '"':
		return json.Unmarshal(data, (*string)(s))
	case data[0] == '{' || data[0] == '[':
		return mistyped[scalar]("must have only strings, numbers and booleans as values")
	case string(data) != "null":
		*s = scalar(data)
	}
	return nil
}

// mistyped returns an error of the one type to which the JSON decoder adds the name of the key.
func mistyped[T scalar | options | command](rule string) error {
	return &json.UnmarshalTypeError{Value: rule, Type: reflect.TypeFor[T]()}
}

// keys is an object, as far as its keys go.
type keys map[string]json.RawMessage

// has reports whether a key is there, with a value that asks for something.
func (k keys) has(name string) bool {
	return !slices.Contains([]string{"", "null", "false", "[]", "{}", `""`}, strings.Join(strings.Fields(string(k[name])), ""))
}

// leftOut lists the keys that would act on the host.
func (k keys) leftOut() []string {
	return slices.DeleteFunc(slices.Clone(hostKeys), func(name string) bool { return !k.has(name) })
}

// unknown ignores letter case, as decoding does.
func (k keys) unknown() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(k)), func(name string) bool {
		return slices.Contains(hostKeys, name) || slices.ContainsFunc(knownKeys, func(known string) bool { return strings.EqualFold(known, name) })
	})
}

// decode reads JSON with comments and last commas.
func decode[T config | feature | settings](text string, into *T) (found keys, err error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("it is empty")
	} else if strings.Count(text, "[")+strings.Count(text, "{") > maxDepth {
		return nil, fmt.Errorf("it has more than %d lists and objects", maxDepth)
	}
	standard, err := hujson.Standardize([]byte(text + "\n"))
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	} else if json.Unmarshal(standard, &found) != nil {
		return nil, errors.New("it is not a JSON object")
	}
	err = json.Unmarshal(standard, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		rule := wrong.Value
		if !strings.HasPrefix(rule, "must ") {
			rule = "must not be a JSON " + wrong.Value
		}
		err = fmt.Errorf("%s %s", strings.TrimPrefix(wrong.Field, "settings."), rule)
	}
	return found, err
}

// Find returns the path of a repository's devcontainer.json, or "" if it has none.
func Find(repo fs.FS) (string, error) {
	for _, pattern := range []string{".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/*/devcontainer.json"} {
		if found, _ := fs.Glob(repo, pattern); len(found) == 1 {
			return found[0], nil
		} else if len(found) > 1 {
			return "", fmt.Errorf("there are several devcontainers; choose one as environment.config: %.500s", strings.Join(found, ", "))
		}
	}
	return "", nil
}
