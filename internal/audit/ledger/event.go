package ledger

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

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
)

// act reports whether an operator did this. Who and why then outlast erasure.
func (k Kind) act() bool {
	return k == Erased || k == Held || k == Released || k == Purged || k == Exported || k == Restarted
}

// value is a column as Postgres prints it; the zero value is NULL. Events are printed by Postgres
// too, so a number or an object in one is already the text that its column should have.
type value struct {
	text string
	set  bool
}

func text(s string) value { return value{s, true} }

func boolean(b bool) value { return text(strconv.FormatBool(b)[:1]) }

func timestamp(t time.Time) value { return text(t.UTC().Format("2006-01-02 15:04:05.999999-07")) }

func (v *value) UnmarshalJSON(data []byte) error {
	switch v.set = true; {
	case data[0] != '"':
		v.text = string(data)
	case bytes.IndexByte(data, '\\') < 0:
		v.text = string(data[1 : len(data)-1])
	default:
		return json.Unmarshal(data, &v.text)
	}
	return nil
}

func (v value) String() string {
	if !v.set {
		return "null"
	}
	return fmt.Sprintf("%.200q", v.text)
}

// event is a leaf's body, and what it commits to.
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

	Host        value `json:"host"`
	Backend     value `json:"backend"`
	Enforcement value `json:"enforcement"`
	ImageDigest value `json:"image_digest"`
	Limits      value `json:"limits"`

	Type value `json:"type"`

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

	// id is the event's row. open says that private is present; it is zero once erased.
	id      value
	open    bool
	private private
	// row is set on a stand-in for one of the several rows that an event holds.
	row []value
}

// private is what a caller or a program supplied.
type private struct {
	Actor        value       `json:"actor"`
	DatabaseRole value       `json:"database_role"`
	Key          value       `json:"key"`
	Runtime      value       `json:"runtime"`
	Labels       value       `json:"labels"`
	CodeSHA256   value       `json:"code_sha256"`
	SpecSHA256   value       `json:"spec_sha256"`
	FilesSHA256  string      `json:"files_sha256"`
	DetailSHA256 value       `json:"detail_sha256"`
	Detail       value       `json:"detail"`
	Message      value       `json:"message"`
	Reason       value       `json:"reason"`
	Trail        store.Trail `json:"trail"`

	Connections []store.Connection `json:"connections"`
	Packages    []store.Package    `json:"packages"`
}

// saltSize is fixed, or bytes could be moved between the salt and what it hides.
const saltSize = 16

// parseEvent reads a body, and its private part if that is there and is what the body commits to.
// With a non-nil event, an error is about the private part.
func parseEvent(body, salt, hidden []byte) (*event, error) {
	e := new(event)
	if err := json.Unmarshal(body, e); e.Version > eventVersion {
		return nil, errNewerEvent
	} else if err != nil {
		return nil, fmt.Errorf("it cannot be read: %w", err)
	}
	if len(salt)+len(hidden) == 0 {
		return e, nil
	}
	e.open = true
	if len(salt) != saltSize || hexSum(salt, hidden) != e.Commitment {
		return e, errors.New("its private part is not what it commits to")
	}
	return e, json.Unmarshal(hidden, &e.private)
}

func hexSum(parts ...[]byte) string {
	sum := sha256.New()
	for _, part := range parts {
		sum.Write(part)
	}
	return hex.EncodeToString(sum.Sum(nil))
}
