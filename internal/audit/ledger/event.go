package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/encoding/json" // It takes a third of the time of encoding/json, and verifying is mostly parsing.

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

const eventVersion = 1

var errNewerEvent = errors.New("it is in a newer format; upgrade this program")

// Kind is what an event reports.
type Kind string

// The kinds of event.
const (
	Submitted Kind = "submitted"
	Rejected  Kind = "rejected"
	Started   Kind = "started"
	Security  Kind = "security"
	Fetched   Kind = "fetched"
	Installed Kind = "installed"
	Network   Kind = "network"
	Cancelled Kind = "cancelled"
	Lost      Kind = "lost"
	Ended     Kind = "ended"
	Erased    Kind = "erased"
	Held      Kind = "held"
	Released  Kind = "released"
	Purged    Kind = "purged"
	Exported  Kind = "exported"
	Restarted Kind = "restarted"
	// SignaturesRequired says that workers sign all later runs. ExportManifest holds the hash of an export's manifest.
	SignaturesRequired Kind = "signatures_required"
	ExportManifest     Kind = "manifest"
	// CheckedOut has an attempt's repositories, and the image that the first gave it.
	CheckedOut Kind = "checked_out"
	// Resent is a request to send the webhook of the job, or of its batch, again.
	Resent Kind = "resent"
	// Workspace is a direct call on the workspace in which the job was the latest to start.
	Workspace Kind = "workspace"
	// Retained follows an erasure of content only, and says who submitted the job.
	Retained Kind = "retained"
	// Accessed lists one reader's reads of content. Changed is an act of administration. Neither belongs to a job.
	Accessed Kind = "accessed"
	Changed  Kind = "changed"
)

// byOperator reports whether this kind of event records an operator's action. Its actor and reason are kept even after
// an erasure.
func (k Kind) byOperator() bool {
	return k == Erased || k == Held || k == Released || k == Purged || k == Exported || k == Restarted
}

// event is one entry of the log. Its body is hashed into the tree, and holds a salted hash (Commitment) of its private
// part. The private part can therefore be erased without changing the tree.
type event struct {
	Version    int       `json:"v"`
	Kind       Kind      `json:"kind"`
	Job        job.ID    `json:"job"`
	Attempt    value     `json:"attempt"`
	Time       time.Time `json:"time"`
	Commitment string    `json:"private"`

	Tenant      value `json:"tenant"`
	Batch       value `json:"batch"`
	RerunOf     value `json:"rerun_of"`
	Priority    value `json:"priority"`
	NetworkMode value `json:"network_mode"`
	// Submitter commits to who submitted the job, apart from the rest. The first release's events lack it.
	Submitter   string `json:"submitter"`
	ContentOnly bool   `json:"content_only"`

	Host        value `json:"host"`
	Backend     value `json:"backend"`
	Enforcement value `json:"enforcement"`
	ImageDigest value `json:"image_digest"`
	Limits      value `json:"limits"`
	Kernel      value `json:"kernel_sha256"`
	Emulated    *bool `json:"emulated"`

	Type value `json:"type"`
	// Workspace is set on the events that may follow a job's end, since they concern what it left in a workspace.
	Workspace value `json:"workspace"`

	Status   value `json:"status"`
	ExitCode value `json:"exit_code"`
	Signal   value `json:"signal"`
	Limit    value `json:"limit"`
	Verdict  value `json:"verdict"`
	Usage    struct {
		Wall   value `json:"wall_ms"`
		CPU    value `json:"cpu_ms"`
		Memory value `json:"memory_bytes"`
	} `json:"usage"`
	// Earlier counts, in a job's end, its events before that. The release did not write it.
	Earlier map[Kind]int `json:"earlier"`
	// Signature is the worker's, in the event that closes an attempt. Reported is how the worker saw a cancelled job end.
	Signature value `json:"signature"`
	Reported  value `json:"reported"`

	ManifestSHA256 value `json:"manifest_sha256"`

	// index is the event's place in the log, or unsealedIndex.
	index int64

	// id is the event's row id. hasPrivate is false, and private is zero, once the private part has been erased.
	id         value
	hasPrivate bool
	private    private
	// row is set only on the synthetic events that multiRowView makes, one for each row of a real event.
	row []value
}

// private is the erasable part of an event: everything that a caller or a program supplied.
type private struct {
	Actor        value              `json:"actor"`
	DatabaseRole value              `json:"database_role"`
	KeyID        value              `json:"key_id"`
	Key          value              `json:"key"`
	Runtime      value              `json:"runtime"`
	Labels       value              `json:"labels"`
	CodeSHA256   value              `json:"code_sha256"`
	SpecSHA256   value              `json:"spec_sha256"`
	FilesSHA256  string             `json:"files_sha256"`
	DetailSHA256 value              `json:"detail_sha256"`
	Detail       value              `json:"detail"`
	Message      value              `json:"message"`
	Reason       value              `json:"reason"`
	Trail        store.OutputDigest `json:"trail"`

	SignatureSalt value `json:"signature_salt"`

	Connections []store.Connection `json:"connections"`
	Packages    []store.Package    `json:"packages"`

	Submitter     value          `json:"submitter"`
	SubmitterSalt []byte         `json:"submitter_salt"`
	Repos         []job.Checkout `json:"repos"`
}

// saltSize is fixed, because otherwise bytes could be moved between the salt and the private part without changing the
// hash.
const saltSize = 16

// parseEvent parses an event's body and, if present, its private part, which must match the body's commitment. If it
// returns both an event and an error, the error concerns only the private part.
func parseEvent(body, salt, privatePart []byte) (*event, error) {
	e := new(event)
	if err := json.Unmarshal(body, e); e.Version > eventVersion {
		return nil, errNewerEvent
	} else if err != nil {
		return nil, fmt.Errorf("it cannot be read: %w", err)
	}
	if len(salt)+len(privatePart) == 0 {
		return e, nil
	}
	e.hasPrivate = true
	if len(salt) != saltSize || hexSum(salt, privatePart) != e.Commitment {
		return e, errors.New("its private part is not what it commits to")
	}
	return e, json.Unmarshal(privatePart, &e.private)
}

func hexSum(parts ...[]byte) string {
	sum := sha256.New()
	for _, part := range parts {
		sum.Write(part)
	}
	return hex.EncodeToString(sum.Sum(nil))
}
