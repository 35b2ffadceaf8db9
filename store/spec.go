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
	"unsafe"

	"github.com/sandtrail/sandtrail/job"
)

// specVersion is the format of a stored spec and of Requirements.
const specVersion = 1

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
	// Cmd and Setup say whether the job has them.
	Cmd   bool `json:"cmd,omitempty"`
	Setup bool `json:"setup,omitempty"`
	// Fetch says that it has a code_url, and Pinned that it has a code_sha256 for that.
	Fetch   bool        `json:"fetch,omitempty"`
	Pinned  bool        `json:"pinned,omitempty"`
	Network job.Network `json:"network,omitzero"`
	// Tenant is set along with Credentials, whose use depends on it.
	Credentials []string             `json:"credentials,omitempty"`
	Tenant      string               `json:"tenant,omitempty"`
	Graded      bool                 `json:"graded,omitempty"`
	Checker     *CheckerRequirements `json:"checker,omitempty"`
	// SecretKey is the public key to which its secrets are sealed.
	SecretKey []byte `json:"secret_key,omitempty"`
}

func requirementsOf(j job.Job, tenant string) Requirements {
	needs := Requirements{
		Version: specVersion, Runtime: j.Runtime, Limits: j.Limits, Image: j.Image, Packages: j.Packages, Workspace: j.Workspace,
		Cmd: j.Cmd != "", Setup: j.Setup != "", Fetch: j.CodeURL != "", Pinned: j.CodeURL != "" && j.CodeSHA256 != "",
		Network: j.Network, Credentials: j.Credentials, Graded: j.Graded(), Checker: checkerRequirements(j),
	}
	if len(j.Credentials) > 0 {
		needs.Tenant = tenant
	}
	return needs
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

// blobs holds contents by their hex hash.
type blobs map[string][]byte

func (b blobs) add(role FileRole, path, content string) File {
	data := unsafe.Slice(unsafe.StringData(content), len(content)) // Only read, and too large to copy.
	if data == nil {
		data = []byte{}
	}
	hash := hexSum(data)
	b[hash] = data
	return File{Role: role, Path: path, SHA256: hash, Size: int64(len(content))}
}

// columns are in order of hash, so that two writers of the same blobs lock them in the same order.
func (b blobs) columns() (hashes []string, contents [][]byte) {
	hashes = slices.Sorted(maps.Keys(b))
	for _, hash := range hashes {
		contents = append(contents, b[hash])
	}
	return hashes, contents
}

func hexSum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// encodeSpec moves a job's contents into contents. The first file is the code, unless that is still to be fetched.
func encodeSpec(j job.Job, contents blobs) (encoded []byte, files []File, err error) {
	j = mapContents(j, func(role FileRole, path, content string) string {
		files = append(files, contents.add(role, path, content))
		return files[len(files)-1].SHA256
	})
	j.Key, j.Labels, j.Priority, j.Attempts, j.Webhook = "", nil, "", 0, ""
	if j.CodeSHA256 = strings.ToLower(j.CodeSHA256); j.CodeURL == "" {
		j.CodeSHA256 = ""
	}
	if !j.Network.Open() && j.Workspace == "" {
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

// decodeSpec puts a job together again. It checks each content, so what runs is what the record names.
// The job takes the contents over, so they must not be changed afterwards. Without withTests, test data stays as hashes.
func decodeSpec(encoded []byte, hashes []string, contents [][]byte, withTests bool) (job.Job, error) {
	var s spec
	if err := json.Unmarshal(encoded, &s); err != nil {
		return job.Job{}, fmt.Errorf("read the stored job: %w", err)
	}
	byHash := make(map[string][]byte, len(hashes))
	for i, hash := range hashes {
		byHash[hash] = contents[i]
	}
	var err error
	content := func(role FileRole, path, hash string) string {
		if hexSum(byHash[hash]) != hash {
			err = fmt.Errorf("the stored %s %q does not have its recorded hash", role, path)
		}
		return unsafe.String(unsafe.SliceData(byHash[hash]), len(byHash[hash]))
	}
	j := mapContents(s.Job, content)
	if withTests {
		j = mapTests(j, content)
	}
	return j, err
}
