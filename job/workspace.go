package job

import (
	"fmt"
	"strconv"
	"time"
)

// WorkspaceState says where a workspace's files are.
type WorkspaceState string

// The states. A paused workspace has no host, and its next use resumes it. Only one that a worker of the first release
// opened can expire or be lost; it then rejects jobs until it is closed.
const (
	WorkspaceOpen    WorkspaceState = "open"
	WorkspacePaused  WorkspaceState = "paused"
	WorkspaceExpired WorkspaceState = "expired"
	WorkspaceLost    WorkspaceState = "lost"
)

// Workspace is a named box whose files and background processes last between jobs.
type Workspace struct {
	Name  string         `json:"name"`
	State WorkspaceState `json:"state"`
	// Host holds it, or held it last.
	Host string `json:"host"`
	// Runtime is that of its first job, which also fixed ImageDigest and Limits.
	Runtime     string    `json:"runtime"`
	ImageDigest string    `json:"image_digest"`
	Limits      Limits    `json:"limits"`
	OpenedAt    time.Time `json:"opened_at"`
	UsedAt      time.Time `json:"used_at"`
}

// Snapshot is a saved state of a workspace's files, from which others can start.
type Snapshot struct {
	ID ID `json:"id"`
	// Workspace is the name that its workspace had.
	Workspace string    `json:"workspace"`
	CreatedAt time.Time `json:"created_at"`
	// Files counts files, folders and links, and Bytes is the size of the files.
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// Encrypted says that its workspace had seen a secret.
	Encrypted bool              `json:"encrypted"`
	Labels    map[string]string `json:"labels,omitempty"`
	// Notices is set only when the snapshot is taken, and has those that the workspace's next result will have.
	Notices []string `json:"notices,omitempty"`
}

// Preview is a URL at which anyone who has it reaches a port of a workspace.
type Preview struct {
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// FileType is the kind of a FileInfo.
type FileType string

// The types. OtherFile is a pipe or a socket.
const (
	RegularFile  FileType = "file"
	Folder       FileType = "folder"
	SymbolicLink FileType = "link"
	OtherFile    FileType = "other"
)

// FileInfo describes something in a workspace.
type FileInfo struct {
	// Path is valid UTF-8. PathBase64 holds the exact bytes, only when those are not.
	Path       string    `json:"path"`
	PathBase64 []byte    `json:"path_base64,omitempty"`
	Type       FileType  `json:"type"`
	Size       int64     `json:"size"`
	Mode       FileMode  `json:"mode"`
	ModifiedAt time.Time `json:"modified_at"`
	// Target is where a link leads.
	Target string `json:"target,omitempty"`
}

// FolderPage is a part of a folder's entries, in order of name.
type FolderPage struct {
	Entries []FileInfo `json:"entries"`
	// Next, if set, asks for the next page.
	Next string `json:"next,omitempty"`
}

// FileEvent is a change to a file in a workspace.
type FileEvent struct {
	Path string `json:"path"`
	// Change is create, write, chmod or remove; or rename, which gives the old name and is followed by a create.
	Change string `json:"change"`
}

// FileMode is a file's permissions. As text it is octal: "755".
type FileMode uint32

func (m FileMode) String() string { return fmt.Sprintf("%03o", uint32(m)) }

// MarshalText implements encoding.TextMarshaler.
func (m FileMode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *FileMode) UnmarshalText(text []byte) error {
	parsed, err := strconv.ParseUint(string(text), 8, 9)
	if err != nil {
		return fmt.Errorf(`%.20q is not a mode in octal up to 777, such as "755"`, text)
	}
	*m = FileMode(parsed)
	return nil
}

// WorkspaceSpec is what a new workspace is opened with. Its fields are those of a Job. With From, those that are not
// set are the snapshot's workspace's, and Labels are added to that one's.
type WorkspaceSpec struct {
	Name     string            `json:"name"`
	From     ID                `json:"from,omitzero"`
	Runtime  string            `json:"runtime,omitempty"`
	Image    string            `json:"image,omitempty"`
	Packages []string          `json:"packages,omitempty"`
	Mounts   []string          `json:"mounts,omitempty"`
	User     string            `json:"user,omitempty"`
	Network  Network           `json:"network,omitzero"`
	Limits   Limits            `json:"limits,omitzero"`
	Labels   map[string]string `json:"labels,omitempty"`
	// Repos are checked out once, and the first governs the environment.
	Repos       []Repo      `json:"repos,omitempty"`
	Environment Environment `json:"environment,omitzero"`
	// Isolation VM gives the workspace sudo and a writable root.
	Isolation Isolation `json:"isolation,omitempty"`
	// Setup runs once, with Env and Secrets.
	Setup   string            `json:"setup,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Secrets map[string]string `json:"secrets,omitempty"`
}

// WorkspaceJob is a job of a workspace that has not ended.
type WorkspaceJob struct {
	ID      ID     `json:"id"`
	Status  Status `json:"status"`
	Process bool   `json:"process"`
	// Source is the start of its command or code.
	Source string `json:"source"`
	// PID is a process's id in the box, once it has started.
	PID int `json:"pid,omitempty"`
}
