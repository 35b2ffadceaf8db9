package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

// ErrFenced says that an attempt is no longer its job's running one, and can write nothing.
var ErrFenced = errors.New("the attempt has been given up")

// A report with more data than this is not grouped, so that it holds up no other job.
const maxGroupedBytes = 64 << 10

// Attempt is a worker's right to run a job once. It is not safe for concurrent use.
type Attempt struct {
	ID, Batch job.ID `json:"-"`
	// Job has hashes in place of its test data. Unless it came from Claim, its other contents are in place only after
	// LoadContents.
	Job job.Job `json:"-"`
	// Unreadable, if set, is why Job could not be read. The attempt must then end without running.
	Unreadable error `json:"-"`

	Tenant   string       `json:"tenant"`
	Priority job.Priority `json:"priority"`
	// Number counts from 1; the job allows Attempts to be spent.
	Number      int           `json:"attempt"`
	Attempts    int           `json:"attempts"`
	ImageDigest string        `json:"image_digest"`
	Limits      job.Limits    `json:"limits"`
	Waited      time.Duration `json:"waited"`
	Trail       OutputDigest  `json:"trail"`
	// Backend is the one that is on the record for the attempt.
	Backend string `json:"-"`
	// TraceParent, if set, names the span in which the job was submitted.
	TraceParent string `json:"-"`
	// CheckerImageDigest is set for a rerun whose custom validator must have that image.
	CheckerImageDigest string `json:"-"`
	// Workspace is the id of the Holding of the job's workspace, if it has one. It is the Token of the attempt that begins it.
	Workspace job.ID `json:"workspace"`
	// Network is the workspace's, for a job in one.
	Network job.Network `json:"network"`
	// Sealed holds the values of the job's secrets, which Unseal fills in.
	Sealed []byte `json:"sealed"`

	spec     []byte
	contents jobContents
	// loaded says that Job has its contents, but for test data.
	loaded  bool
	token   job.ID
	reports int
	key     *WorkerKey
}

// Report is what an attempt has to store. At most one of Outcome and Loss is set, and either closes it.
type Report struct {
	// Output is given its Seq and Attempt when it is stored.
	Output   []job.Event
	Security []job.SecurityEvent
	Network  []Connection
	Packages []Package
	Outcome  *job.Outcome
	Loss     *Loss
	// Files and FileBlobs go with an Outcome. UploadOutputs must have stored the second.
	Files     map[string]string
	FileBlobs map[string]job.Blob
	// InLine, if set, may be called at each try, as soon as any later Claim is sure to reach the database after
	// this report. The caller can then ask for its next job without waiting for the commit.
	InLine func()
}

// Empty reports whether there is nothing to store.
func (r Report) Empty() bool {
	return len(r.Output)+len(r.Security)+len(r.Network)+len(r.Packages) == 0 && r.Outcome == nil && r.Loss == nil
}

// Loss closes an attempt without an outcome. The job runs again unless this spends its last attempt.
type Loss struct {
	Reason string `json:"reason"`
	Spend  bool   `json:"spend"`
}

// reportJSON is a Report as sandtrail.report reads it.
type reportJSON struct {
	Trail    OutputDigest        `json:"trail"`
	Chunks   []chunkHead         `json:"chunks,omitempty"`
	Security []job.SecurityEvent `json:"security,omitempty"`
	Network  []Connection        `json:"network,omitempty"`
	Packages []Package           `json:"packages,omitempty"`
	Files    []File              `json:"files,omitempty"`
	Outcome  *outcomeJSON        `json:"outcome,omitempty"`
	Loss     *Loss               `json:"loss,omitempty"`

	Signature signatureJSON `json:"signature,omitzero"`
}

// outcomeJSON is an Outcome as sandtrail.end_job reads it. Any field that end_job does not know goes into the ledger in clear.
type outcomeJSON struct {
	job.Outcome
	Detail      string `json:"detail,omitempty"`
	FilesSHA256 string `json:"files_sha256,omitempty"`
}

// detail is the part of an outcome that has no column.
type detail struct {
	SkippedFiles []job.SkippedFile `json:"skipped_files,omitempty"`
	Files        int               `json:"files,omitempty"`
	Notices      []string          `json:"notices,omitempty"`
	Cell         *job.CellResult   `json:"cell,omitempty"`

	Repos       []job.Checkout         `json:"repos,omitempty"`
	Environment *job.EnvironmentResult `json:"environment,omitempty"`
	Checks      []job.CheckResult      `json:"checks,omitempty"`
	job.Grade
}

func newOutcomeJSON(outcome job.Outcome, files []File) (*outcomeJSON, error) {
	e := &outcomeJSON{Outcome: outcome, FilesSHA256: FilesDigest(files)}
	e.Message, e.SkippedFiles, e.Notices, e.Grade = withoutNUL(outcome.Message), nil, nil, job.Grade{Verdict: outcome.Verdict}
	e.Cell, e.Repos, e.Environment, e.Checks = nil, nil, nil, nil
	if len(files)+len(outcome.SkippedFiles)+len(outcome.Notices)+len(outcome.Repos)+len(outcome.Checks) == 0 && outcome.Verdict == "" && outcome.Cell == nil {
		return e, nil
	}
	encoded, err := json.Marshal(detail{outcome.SkippedFiles, len(files), outcome.Notices, outcome.Cell, outcome.Repos, outcome.Environment, outcome.Checks, outcome.Grade})
	e.Detail = string(encoded)
	return e, err
}

type chunkHead struct {
	Seq     int64      `json:"seq"`
	Attempt int        `json:"attempt"`
	Time    time.Time  `json:"time"`
	Phase   job.Phase  `json:"phase"`
	Stream  job.Stream `json:"stream"`
}

// numberChunks places output after what the attempt has stored, and returns the digest that includes it.
func (a *Attempt) numberChunks(output []job.Event) (digest OutputDigest, heads []chunkHead, data [][]byte) {
	digest = a.Trail
	for _, e := range output {
		e.Seq, e.Attempt, e.Time = digest.Chunks+1, a.Number, e.Time.Truncate(time.Microsecond)
		if e.Data == nil {
			e.Data = []byte{}
		}
		digest.AddChunk(e)
		heads, data = append(heads, chunkHead{e.Seq, e.Attempt, e.Time, e.Phase, e.Stream}), append(data, e.Data)
	}
	return digest, heads, data
}

// Report commits r. After an error other than ErrFenced, send the same report again: it counts once.
// ctx must have a deadline.
func (s *Store) Report(ctx context.Context, a *Attempt, r Report) error {
	out := reportJSON{Security: r.Security, Network: latest(r.Network), Packages: r.Packages}
	var chunks [][]byte
	out.Trail, out.Chunks, chunks = a.numberChunks(r.Output)
	var outputs contentSet
	if r.Outcome != nil {
		for path, content := range r.Files {
			out.Files = append(out.Files, outputs.addText(roleOutput, path, content))
		}
		for path, blob := range r.FileBlobs {
			out.Files = append(out.Files, outputs.addBlob(roleOutput, path, blob))
		}
		var err error
		if out.Outcome, err = newOutcomeJSON(*r.Outcome, out.Files); err != nil {
			return err
		}
	}
	if r.Loss != nil {
		out.Loss = &Loss{withoutNUL(r.Loss.Reason), r.Loss.Spend}
	}
	out.Signature = a.sign(out.Trail, out.Outcome)
	hashes, contents := outputs.columns()

	var held bool
	w := &write{
		sql:  "SELECT sandtrail.report($1, $2, $3, $4, $5, $6, $7)",
		args: []any{a.ID, a.token, a.reports + 1, out, chunks, hashes, contents}, into: []any{&held}, queued: r.InLine,
	}
	var err error
	if out.Trail.Bytes-a.Trail.Bytes > maxGroupedBytes || len(out.Files) > 0 {
		err = w.alone(ctx, s.pool)
	} else {
		err = s.group.commit(ctx, w)
	}
	switch {
	case err != nil:
		return fmt.Errorf("store a report: %w", explainNoContent(err))
	case !held:
		return ErrFenced
	}
	a.Trail, a.reports = out.Trail, a.reports+1
	return nil
}

// withoutNUL replaces NUL, which Postgres refuses, in text that may quote a program.
func withoutNUL(text string) string { return strings.ReplaceAll(text, "\x00", "\uFFFD") }
