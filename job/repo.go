package job

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

const maxRepos = 16

// refName is stricter than git. It cannot be a flag, a pattern or a refspec.
var refName = regexp.MustCompile(`^[^-\x00-\x20\x7f~^:?*\[\\+][^\x00-\x20\x7f~^:?*\[\\]{0,254}$`)

// Repo is a git repository to check out, with its submodules.
type Repo struct {
	// URL starts with https:// or http://.
	URL string `json:"url"`
	// Ref is a branch, a tag or a commit. It defaults to the default branch.
	Ref string `json:"ref,omitempty"`
	// Path is under /sandbox. It defaults to the repository's name.
	Path string `json:"path,omitempty"`
	// Credential names the operator's credential for a private repository.
	Credential string `json:"credential,omitempty"`
	// Depth, if set, is how many commits of history to fetch.
	Depth int `json:"depth,omitempty"`
}

// Dir returns the folder of a valid Repo, relative to /sandbox.
func (r Repo) Dir() string {
	clean, _ := CleanPath(r.path())
	return clean
}

func (r Repo) path() string {
	parsed, err := url.Parse(r.URL)
	if r.Path != "" || err != nil {
		return r.Path
	}
	return strings.TrimSuffix(path.Base(strings.TrimSuffix(path.Clean("/"+parsed.Path), "/.git")), ".git")
}

// Checkout is a Repo as it was checked out.
type Checkout struct {
	URL    string `json:"url"`
	Ref    string `json:"ref,omitempty"`
	Commit string `json:"commit"`
	// Path is relative to /sandbox.
	Path string `json:"path"`
	// Patch is the name, among the result's files, of the job's changes to it. It is set for a job with Diff.
	Patch string `json:"patch,omitempty"`
}

// PatchFile returns the name under which a result has the changes to the repository in a folder.
func PatchFile(dir string) string { return reserved + "/" + dir + ".patch" }

// EnvironmentSource says what describes a job's environment.
type EnvironmentSource string

// The sources. By default it is the first of these that the job's first repository has.
const (
	FromDevcontainer EnvironmentSource = "devcontainer"
	FromToolchains   EnvironmentSource = "toolchains"
	FromRuntime      EnvironmentSource = "runtime"
)

// Environment says how the environment of a job's first repository is made.
type Environment struct {
	From EnvironmentSource `json:"from,omitempty"`
	// Config is the path of a devcontainer.json in the repository, if that is not in a usual place.
	Config string `json:"config,omitempty"`
	// Allow has further hosts for submodules, the build and the lifecycle commands. The job itself cannot reach them.
	Allow []string `json:"allow,omitempty"`
	// Secrets names those of the job's that the build and the lifecycle commands get.
	Secrets []string `json:"secrets,omitempty"`
}

// IsZero reports whether all is left to the defaults.
func (e Environment) IsZero() bool {
	return e.From == "" && e.Config == "" && len(e.Allow)+len(e.Secrets) == 0
}

// EnvironmentResult is the environment that a repository gave a job.
type EnvironmentResult struct {
	From        EnvironmentSource `json:"from"`
	ImageDigest string            `json:"image_digest,omitempty"`
	// Build is the job that built the image or failed to, now or earlier.
	Build ID `json:"build,omitzero"`
	// User is the image's user that the job ran as, for a devcontainer.
	User string `json:"user,omitempty"`
}

// AllCredentials returns the job's Credentials, and then those of its Repos.
func (j Job) AllCredentials() []string {
	names := slices.Clip(j.Credentials)
	for _, r := range j.Repos {
		if r.Credential != "" && !slices.Contains(names, r.Credential) {
			names = append(names, r.Credential)
		}
	}
	return names
}

func (j Job) validateRepos() error {
	if len(j.Repos) > maxRepos {
		return invalid("repos", "there are %d; the limit is %d", len(j.Repos), maxRepos)
	}
	for i, r := range j.Repos {
		field := fmt.Sprintf("repos[%d]", i)
		if err := r.validate(field); err != nil {
			return err
		}
		for other, earlier := range j.Repos[:i] {
			if a, b := r.Dir()+"/", earlier.Dir()+"/"; strings.HasPrefix(a, b) || strings.HasPrefix(b, a) {
				return invalid(field+".path", "%.70q overlaps the folder of repos[%d]; give one of them another path", r.Dir(), other)
			}
		}
	}
	switch {
	case j.Diff && len(j.Repos) == 0 && j.Workspace == "":
		return invalid("diff", "goes with repos")
	case j.Diff && (j.Graded() || j.SameTests):
		return invalid("diff", "does not go with a graded job")
	case len(j.Repos) > 0 && !j.FromSnapshot.IsZero():
		return invalid("repos", "a workspace that starts from a snapshot has that snapshot's repositories")
	case len(j.Repos) > 0 && j.Process:
		return invalid("repos", "a process cannot check a repository out; create the workspace with it first")
	}
	return j.validateEnvironment()
}

func (r Repo) validate(field string) error {
	parsed, _ := url.Parse(r.URL)
	if err := validateURL(field+".url", cmp.Or(r.URL, "-")); err != nil && (strings.HasPrefix(r.URL, "git@") || strings.HasPrefix(r.URL, "ssh:")) {
		return invalid(field+".url", "SSH cannot go through the guard; give the repository's https:// address, with a credential if it is private")
	} else if err != nil {
		return err
	}
	dir, badPath := CleanPath(r.path())
	switch {
	case strings.ContainsAny(r.URL, "?# ") || strings.Contains(parsed.Path, ".."):
		return invalid(field+".url", "must be the address that git clone takes, with no query, fragment, space or ..")
	case r.Ref != "" && (!refName.MatchString(r.Ref) || strings.Contains(r.Ref, "..") || validateText("", r.Ref, maxName) != nil):
		return invalid(field+".ref", "%.70q is not the name of a branch, a tag or a commit", r.Ref)
	case r.Path == "" && (badPath != nil || dir == "."):
		return invalid(field+".path", "is required, since the URL ends in no usable name")
	case badPath != nil:
		return invalid(field+".path", "%v", badPath)
	case dir == ".":
		return invalid(field+".path", "must be a folder under /sandbox, which itself is the job's home")
	case r.Credential != "" && !credentialName.MatchString(r.Credential):
		return invalid(field+".credential", "%.20q is not a credential's name: lower-case letters, digits, dashes and underscores", r.Credential)
	}
	return within(field+".depth", r.Depth, 1, 1<<30)
}

func (j Job) validateEnvironment() error {
	e := j.Environment
	for i, name := range e.Secrets {
		if _, given := j.Secrets[name]; !given {
			return invalid(fmt.Sprintf("environment.secrets[%d]", i), "%.70q is not among the job's secrets", name)
		}
	}
	_, badConfig := CleanPath(e.Config)
	switch {
	case !e.IsZero() && len(j.Repos) == 0:
		return invalid("environment", "goes with repos")
	case len(e.Secrets) > maxSecrets:
		return invalid("environment.secrets", "there are %d; the limit is %d", len(e.Secrets), maxSecrets)
	case e.Config != "" && (badConfig != nil || path.IsAbs(e.Config)):
		return invalid("environment.config", "%.70q must be a path inside the repository", e.Config)
	case e.Config != "" && e.From != "" && e.From != FromDevcontainer:
		return invalid("environment.config", "goes with a devcontainer")
	case j.Image != "" && (e.Config != "" || e.From == FromDevcontainer || e.From == FromToolchains):
		return invalid("image", "stands in place of the repository's environment; leave one of the two out")
	case len(e.Allow) > 0:
		err := Network{Mode: NetworkFiltered, Allow: e.Allow}.validate()
		if err != nil {
			return renameField(err, func(field string) string { return strings.Replace(field, "network", "environment", 1) })
		}
	}
	return oneOf("environment.from", e.From, FromDevcontainer, FromToolchains, FromRuntime)
}
