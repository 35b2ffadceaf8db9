package environment_test

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/internal/dev/seeded"
	"github.com/sandtrail/sandtrail/internal/environment"
	"github.com/sandtrail/sandtrail/internal/environment/devcontainer"
	"github.com/sandtrail/sandtrail/internal/environment/plan"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { os.Exit(seeded.Run(m)) }

const (
	config = ".devcontainer.json"
	built  = `{"build": {"dockerfile": "Dockerfile"}}`
)

type files map[string]string

var features = devcontainer.NewCache()

func describe(content files) (environment.Environment, error) {
	repo := fstest.MapFS{}
	for name, text := range content {
		repo[name] = &fstest.MapFile{Data: []byte(text)}
	}
	images := func(_ context.Context, name string) (plan.Image, error) {
		return plan.Image{Digest: "sha256:" + name, Env: []string{"PATH=/bin"}}, nil
	}
	offline := func(string) (http.RoundTripper, error) { return nil, errors.New("there is no network") }
	return environment.Describe(context.Background(), environment.Request{
		Job: job.Job{Repos: []job.Repo{{URL: "https://git.test/app"}}}, Repo: repo, Images: images, OwnImages: images,
		Permit: func(job.EnvironmentSource) error { return nil }, Features: devcontainer.Downloads{Cache: features, Connect: offline},
	})
}

func key(t rapid.TB, content files) string {
	e, err := describe(content)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return e.Stage.Key()
}

func TestAKeyChangesExactlyWithWhatIsRead(t *testing.T) {
	start := files{
		config: built, ".dockerignore": "deps/*.log\n!deps/kept.log",
		"Dockerfile": "FROM a AS unused\nCOPY src /\nFROM b AS tool\nCOPY tool.c /\nFROM c\nARG LIST=list.txt\nCOPY $LIST deps /opt/\nCOPY --from=tool /tool /\n",
		"tool.c":     "", "list.txt": "", "src/main": "", "deps/one": "",
	}
	read := map[string]bool{"tool.c": true, "list.txt": true, "deps/one": true, "deps/new": true, "deps/kept.log": true, "deps/a.log": false, "src/main": false, "README": false}
	rapid.Check(t, func(t *rapid.T) {
		changed, matters := maps.Clone(start), false
		for _, name := range rapid.SliceOfN(rapid.SampledFrom(strings.Fields("tool.c list.txt deps/one deps/new deps/kept.log deps/a.log src/main README")), 1, 2).Draw(t, "files") {
			changed[name], matters = rapid.StringN(1, 9, -1).Draw(t, "text"), matters || read[name]
		}
		if differs := key(t, changed) != key(t, start); differs != matters {
			t.Fatalf("the key changed: %v; want %v", differs, matters)
		}
	})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, clean := range []files{
		{config: "// A comment.\n" + built + "\n// Another.", "Dockerfile": "FROM a\n\nRUN one \\\n  two\nRUN <<EOF\necho a > /b\nEOF\n"},
		{".tool-versions": "nodejs 20\npython 3.12\n", "rust-toolchain": "1.80\n", "go.mod": "module m\n\ngo 1.22\n"},
	} {
		saved := files{}
		for name, text := range clean {
			saved[name] = "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		}
		if key(t, saved) != key(t, clean) {
			t.Errorf("%q is not taken for %q", saved, clean)
		}
	}
	if key(t, files{".tool-versions": "# Tools.\rnodejs 20\r"}) != key(t, files{".tool-versions": "# Tools.\nnodejs 20\n"}) {
		t.Error("CR is not taken for a line's end")
	}
	pinned := func(text string) string { return key(t, files{"go.mod": text}) }
	if want := key(t, files{".go-version": "1.22.3"}); pinned("module m\ngo 1.21\ntoolchain go1.22.3\n") != want || pinned("module m\ngo 1.22.3\nrequire a.test/b v1.0.0\n") != want {
		t.Error("go.mod pins more than its version")
	}
}

var mistakes = map[string]files{
	"line 2, column":                             {config: "{\n\"image\" \"a\"}"},
	"not a JSON object":                          {config: "[]"},
	"build.args must not be a JSON array":        {config: `{"build": {"args": []}}`},
	"containerEnv must have only strings":        {config: `{"image": "a", "containerEnv": {"A": [1]}}`},
	"features must give each feature":            {config: `{"image": "a", "features": {"./a": false}}`},
	".devcontainer.json: it is empty":            {config: "\n"},
	"onCreateCommand must be a string":           {config: `{"image": "a", "onCreateCommand": 1}`},
	"neither image nor":                          {config: "{}"},
	"must be absolute":                           {config: `{"image": "a", "workspaceFolder": "here"}`},
	"more than 10000 lists":                      {config: strings.Repeat("[", 500_000)},
	"several devcontainers":                      {".devcontainer/a/devcontainer.json": "", ".devcontainer/b/devcontainer.json": ""},
	"outside the repository":                     {config: `{"build": {"dockerfile": "Dockerfile", "context": "../.."}}`, "Dockerfile": "FROM a"},
	"the feature node: it must be given as":      {config: `{"image": "a", "features": {"node": "lts"}}`},
	"wait for each other":                        {config: `{"image": "a", "features": {"./a": {}}}`, "a/devcontainer-feature.json": `{"dependsOn": {"./b": {}}}`, "b/devcontainer-feature.json": `{"dependsOn": {"./a": {}}}`},
	"on line 2: unknown instruction":             {config: built, "Dockerfile": "FROM a\nRNU b"},
	"Dockerfile:2: absent does not exist":        {config: built, "Dockerfile": "FROM a\nCOPY absent /"},
	"Dockerfile:2: x is left out":                {config: built, "Dockerfile": "FROM a\nCOPY x /", "x": "", ".dockerignore": "x"},
	"must name an earlier stage":                 {config: built, "Dockerfile": "FROM a AS own\nCOPY --from=own /x /"},
	"would act on the host":                      {config: built, "Dockerfile": "FROM a\nRUN --security=insecure true"},
	"requires the secret KEY":                    {config: built, "Dockerfile": "FROM a\nRUN --mount=type=secret,id=KEY,required true"},
	"Dockerfile:19: its variables expand to too": {config: built, "Dockerfile": "FROM a\nENV a=x\n" + strings.Repeat("ENV a=$a$a\n", 60)},
	"Dockerfile:3: its variables expand to too":  {config: built, "Dockerfile": "FROM a\nENV a=" + strings.Repeat("x", 60_000) + "\nENV b=${a//x/$a}"},
	"go.mod:1": {"go.mod": "go one two"},
}

func TestMistakesAreNamed(t *testing.T) {
	for want, content := range mistakes {
		if _, err := describe(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %.300v, want %q", err, want)
		}
	}
}

func FuzzDescribe(f *testing.F) {
	for _, content := range mistakes {
		if len(content[config])+len(content["Dockerfile"]) < 1000 {
			f.Add(content[config], content["Dockerfile"], content["a/devcontainer-feature.json"], content[".dockerignore"], content["go.mod"])
		}
	}
	f.Add(`{"dockerFile": "Dockerfile", "features": {"./a": "1"}, "workspaceMount": "source=a,target=/b", "remoteEnv": {"A": null}, "postCreateCommand": {"a": ["b"]}}`,
		"ARG A=b\nFROM $A AS c\nRUN --mount=type=bind,target=/a <<E\n#!/b\nE\nFROM c\nADD a* https://a.test/b /\nCOPY --from=0 --parents /a/./b /\nLABEL devcontainer.metadata=[{}]",
		`{"options": {"a": {"default": 1}}, "containerEnv": {"A": "${PATH}"}}`, "**/b", "module m\ngo 1.21\ntoolchain go1.22.3\n")
	f.Fuzz(func(t *testing.T, description, dockerfile, feature, ignored, pin string) {
		for _, content := range []files{
			{config: description, "Dockerfile": dockerfile, "a/devcontainer-feature.json": feature, ".dockerignore": ignored},
			{config: built, "Dockerfile": dockerfile, "a/b": "", ".dockerignore": ignored},
			{config: `{"image": "a", "features": {"./a": {}}}`, "a/devcontainer-feature.json": feature},
			{"go.mod": pin}, {"rust-toolchain": pin, ".nvmrc": pin},
		} {
			e, err := describe(content)
			if err != nil || e.Stage == nil {
				continue
			} else if e.Stage.Key() != key(t, content) {
				t.Errorf("the same files gave two keys for\n%s", e.Stage)
			}
		}
	})
}
