package erasure

import (
	"slices"

	"github.com/sandtrail/sandtrail/job"
)

// Report says what an erasure did, or in a dry run, what it would do.
type Report struct {
	Jobs []Removal `json:"jobs"`
	// Workspaces are those whose files were deleted.
	Workspaces []Workspace `json:"workspaces"`
	// Remnants are what stays, besides the Jobs that are Held or Unfinished.
	Remnants []Remnant `json:"remnants"`
}

// Empty reports whether nothing matched.
func (r Report) Empty() bool { return len(r.Jobs)+len(r.Workspaces)+len(r.Remnants) == 0 }

// Complete reports whether nothing stays. A SharedFile does not count, since another job supplied that content too.
func (r Report) Complete() bool {
	return len(r.Remnants) == 0 && !slices.ContainsFunc(r.Jobs, func(j Removal) bool { return j.Outcome == Held || j.Outcome == Unfinished })
}

// Workspace says what a workspace holds, or held until it was erased.
type Workspace struct {
	Tenant string `json:"tenant"`
	Name   string `json:"workspace"`
	// Open is false once it has been closed. It may then still have Snapshots and jobs.
	Open      bool     `json:"open"`
	Snapshots []job.ID `json:"snapshots"`
}

// RemnantKind says why something may still hold what was erased.
type RemnantKind string

// The kinds of remnant.
const (
	// KeptWorkspace is one in which an erased job ran, and which has other jobs.
	KeptWorkspace RemnantKind = "workspace"
	// Fork is a workspace that started from a snapshot of one in which an erased job ran, or of a fork of that.
	Fork RemnantKind = "fork"
	// Calls are those of an erased actor, such as uploads, in a workspace that stays.
	Calls RemnantKind = "calls"
	// Box is that of an erased workspace, which its worker has not destroyed yet.
	Box RemnantKind = "box"
	// SimilarityJob compared the submissions to a problem for which an erased job was graded.
	SimilarityJob RemnantKind = "similarity_job"
	// BlobStore is content that is gone from the database, and could not be deleted from the blob store.
	BlobStore RemnantKind = "blob_store"
)

// Remnant is something that may still hold what was erased.
type Remnant struct {
	Kind      RemnantKind `json:"stays"`
	Tenant    string      `json:"tenant,omitempty"`
	Workspace string      `json:"workspace,omitempty"`
	Snapshots []job.ID    `json:"snapshots,omitempty"`
	Job       job.ID      `json:"job_id,omitzero"`
	// Reason says in a sentence what stays, and why.
	Reason string `json:"reason"`
}
