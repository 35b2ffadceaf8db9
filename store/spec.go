package store

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// specVersion is the format of a stored spec, and of the Requirements of a job that any released worker can run.
	specVersion = 1
	// streamedVersion marks the Requirements of a job whose content must be streamed, which released workers pass over.
	streamedVersion = 2
	// newFieldsVersion marks those of a job with a field that released workers do not know.
	newFieldsVersion = 3
)

// spec is all that decides a run: the job without its bookkeeping, and with each content replaced by
// its hash, and its secrets by name only. spec_sha256 is the hash of this JSON, so the encoding of a given job must never change.
type spec struct {
	Version int     `json:"v"`
	Job     job.Job `json:"job"`
}

// Requirements is what a worker must know of a job to say whether it will run it.
type Requirements struct {
	Version int    `json:"v"`
	Runtime string `json:"runtime"`
	// ImageDigest is set for a rerun, which must have the image of the original.
	ImageDigest string     `json:"image_digest,omitempty"`
	Limits      job.Limits `json:"limits,omitzero"`
	Image       string     `json:"image,omitempty"`
	Packages    []string   `json:"packages,omitempty"`
	Workspace   string     `json:"workspace,omitempty"`
	Snapshot    job.ID     `json:"snapshot,omitzero"`
	Process     bool       `json:"process,omitempty"`
	Mounts      []string   `json:"mounts,omitempty"`
	User        string     `json:"user,omitempty"`
	Cell        bool       `json:"cell,omitempty"`
	// Isolation is job.VM or empty. Postgres also sets it, for a tenant of which the operator requires that.
	Isolation job.Isolation `json:"isolation,omitempty"`
	// Cmd, Setup and CompileArgs say whether the job has them. The last also stands for Sources.
	Cmd         bool `json:"cmd,omitempty"`
	Setup       bool `json:"setup,omitempty"`
	CompileArgs bool `json:"compile_args,omitempty"`
	// Fetch says that it has a code_url, and Pinned that it has a code_sha256 for that.
	Fetch   bool        `json:"fetch,omitempty"`
	Pinned  bool        `json:"pinned,omitempty"`
	Network job.Network `json:"network,omitzero"`
	// Tenant is set along with Credentials or Mounts, whose use depends on it.
	Credentials []string             `json:"credentials,omitempty"`
	Tenant      string               `json:"tenant,omitempty"`
	Graded      bool                 `json:"graded,omitempty"`
	Checker     *CheckerRequirements `json:"checker,omitempty"`
	// SecretKey is the public key to which its secrets are sealed.
	SecretKey []byte `json:"secret_key,omitempty"`
	// Repos says that it has some. In a workspace, ReposSHA256 tells them apart from others.
	Repos       bool   `json:"repos,omitempty"`
	ReposSHA256 string `json:"repos_sha256,omitempty"`
	Skills      bool   `json:"skills,omitempty"`
	// Prepared is what the worker that opened a workspace with repositories noted of them.
	Prepared json.RawMessage `json:"prepared,omitempty"`
	// BlobStore says that some of its content may be in the blob store.
	BlobStore bool `json:"blob_store,omitempty"`
}

func requirementsOf(j job.Job, tenant string) Requirements {
	needs := Requirements{
		Version: specVersion, Runtime: j.Runtime, Limits: j.Limits, Image: j.Image, Packages: j.Packages, Workspace: j.Workspace,
		Cmd: j.Cmd != "", Setup: j.Setup != "", Fetch: j.CodeURL != "", Pinned: j.CodeURL != "" && j.CodeSHA256 != "",
		Network: j.Network, Graded: j.Graded(), Checker: checkerRequirements(j),
		Snapshot: j.FromSnapshot, Process: j.Process, Mounts: j.Mounts, CompileArgs: len(j.CompileArgs)+len(j.Sources) > 0,
		User: j.User, Cell: j.Cell != nil, Repos: len(j.Repos) > 0, Skills: j.Skills != "",
	}
	if needs.Credentials = j.AllCredentials(); needs.Repos && j.Workspace != "" {
		encoded, _ := json.Marshal(j.Repos) // They have only strings and numbers.
		needs.ReposSHA256 = hexSum(encoded)
	}
	if j.Isolation == job.VM {
		needs.Isolation = job.VM
	}
	if j.FileData() > job.MaxInput {
		needs.Version = streamedVersion
	}
	if hasNewFields(j) {
		needs.Version = newFieldsVersion
	}
	if len(needs.Credentials)+len(j.Mounts) > 0 {
		needs.Tenant = tenant
	}
	return needs
}

// hasNewFields reports whether a job has a field that released workers do not know.
func hasNewFields(j job.Job) bool {
	return j.Process || j.MergeStderr || !j.FromSnapshot.IsZero() || len(j.Mounts)+len(j.FileModes)+len(j.Links)+len(j.CompileArgs)+len(j.Sources) > 0 ||
		j.Isolation == job.VM || j.Login || j.User != "" || j.Cell != nil || slices.ContainsFunc(slices.Concat(j.Network.Allow, j.Network.Deny), hostrule.IsAnyName) ||
		len(j.Repos)+len(j.Checks) > 0 || j.Diff || j.Skills != "" || j.Checker.Passes != 0 || j.Checker.OutputFile != "" || j.Checker.StdoutReport || len(j.TestCases) > 0 ||
		slices.ContainsFunc(j.Tests, func(t job.Test) bool { return t.Hidden || t.Scoring != "" || len(t.Files)+len(t.FileBlobs) > 0 })
}

// FileRole is the part that a file plays in a job.
type FileRole string

const (
	roleCode   FileRole = "code"
	roleStdin  FileRole = "stdin"
	roleSetup  FileRole = "setup"
	roleInput  FileRole = "input"
	roleOutput FileRole = "output"
)

// File is a row of audit.files.
type File struct {
	Role   FileRole `json:"role"`
	Path   string   `json:"path"`
	SHA256 string   `json:"sha256"`
	Size   int64    `json:"size"`
}

// FilesDigest is how an event commits to a set of files. It is empty for none.
func FilesDigest(files []File) string {
	if len(files) == 0 {
		return ""
	}
	sum := sha256.New()
	for _, f := range slices.SortedFunc(slices.Values(files), func(a, b File) int {
		return cmp.Or(cmp.Compare(a.Role, b.Role), cmp.Compare(a.Path, b.Path))
	}) {
		fmt.Fprintf(sum, "%s\x00%s\x00%s\x00%d\x00", f.Role, f.Path, f.SHA256, f.Size)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// mapContents returns a copy of a job in which each content has been passed through replace, but for test data.
func mapContents(j job.Job, replace func(role FileRole, path, content string) string) job.Job {
	if j.Cmd != "" {
		j.Cmd = replace(roleCode, "", j.Cmd)
	} else if j.CodeURL == "" {
		j.Code = replace(roleCode, j.FileName, j.Code)
	}
	if j.Stdin != "" {
		j.Stdin = replace(roleStdin, "", j.Stdin)
	}
	if j.Setup != "" {
		j.Setup = replace(roleSetup, "", j.Setup)
	}
	files := make(map[string]string, len(j.Files))
	for name, content := range j.Files {
		clean, _ := job.CleanPath(name)
		files[clean] = replace(roleInput, clean, content)
	}
	j.Files, j.Checker = files, mapValidator(j.Checker, replace)
	return j
}

func hexSum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// encodeSpec moves a job's contents into contents. The first file is the code, unless that is still to be fetched.
func encodeSpec(j job.Job, contents *contentSet) (encoded []byte, files []File, err error) {
	keep := func(f File) string {
		files = append(files, f)
		return f.SHA256
	}
	j = mapContents(j, func(role FileRole, path, content string) string { return keep(contents.addText(role, path, content)) })
	if j.StdinBlob != nil && j.StdinBlob.Size > 0 {
		j.Stdin = keep(contents.addBlob(roleStdin, "", *j.StdinBlob))
	}
	for name, blob := range j.FileBlobs {
		clean, _ := job.CleanPath(name)
		j.Files[clean] = keep(contents.addBlob(roleInput, clean, blob))
	}
	modes := j.FileModes
	j.StdinBlob, j.FileBlobs, j.FileModes = nil, nil, map[string]job.FileMode{}
	for name, mode := range modes {
		clean, _ := job.CleanPath(name)
		j.FileModes[clean] = mode
	}
	j.Key, j.Labels, j.Priority, j.Attempts, j.Webhook = "", nil, "", 0, ""
	if j.CodeSHA256 = strings.ToLower(j.CodeSHA256); j.CodeURL == "" {
		j.CodeSHA256 = ""
	}
	if !j.Network.Open() && j.Workspace == "" && len(j.Repos) == 0 {
		j.Network = job.Network{}
	}
	j.Secrets = maps.Clone(j.Secrets)
	for name := range j.Secrets {
		j.Secrets[name] = ""
	}
	if j.Isolation == job.Pooled {
		j.Isolation = ""
	}
	encoded, err = json.Marshal(spec{specVersion, j})
	return encoded, files, err
}

// decodeSpec returns a stored job, which has hashes in place of its contents.
func decodeSpec(encoded []byte) (job.Job, error) {
	var s spec
	if err := json.Unmarshal(encoded, &s); err != nil {
		return job.Job{}, fmt.Errorf("read the stored job: %w", err)
	}
	return s.Job, nil
}
