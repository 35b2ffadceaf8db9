package job

import "time"

// WorkspaceState says whether a workspace still has its files.
type WorkspaceState string

// The states. An expired or lost workspace rejects jobs until it is closed.
const (
	WorkspaceOpen    WorkspaceState = "open"
	WorkspaceExpired WorkspaceState = "expired"
	WorkspaceLost    WorkspaceState = "lost"
)

// Workspace is a named box whose files and background processes last between jobs.
type Workspace struct {
	Name  string         `json:"name"`
	State WorkspaceState `json:"state"`
	Host  string         `json:"host"`
	// Runtime is that of its first job, which also fixed ImageDigest and Limits.
	Runtime     string    `json:"runtime"`
	ImageDigest string    `json:"image_digest"`
	Limits      Limits    `json:"limits"`
	OpenedAt    time.Time `json:"opened_at"`
	UsedAt      time.Time `json:"used_at"`
}
