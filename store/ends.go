package store

import (
	"bytes"
	"slices"

	"github.com/sandtrail/sandtrail/job"
)

// End is an attempt's last Report, in the form in which Exchange commits many at once.
type End struct {
	row    endJSON
	chunks []chunkHead
	data   [][]byte
}

// endJSON is an End as sandtrail.finish_jobs reads it. Facts and Private make the same event as sandtrail.end_job does.
type endJSON struct {
	Job   job.ID `json:"job_id"`
	Token job.ID `json:"token"`
	Facts struct {
		job.Outcome
		Signature []byte `json:"signature,omitempty"`
	} `json:"facts"`
	Private struct {
		Message       string       `json:"message,omitempty"`
		Trail         OutputDigest `json:"trail"`
		DetailSHA256  string       `json:"detail_sha256,omitempty"`
		SignatureSalt string       `json:"signature_salt,omitempty"`
	} `json:"private"`
	OutputBytes int64  `json:"output_bytes"`
	Detail      string `json:"detail,omitempty"`
}

// NewEnd returns nil unless r is the usual end of a job: an outcome of its program, and little output.
func NewEnd(a *Attempt, r Report) *End {
	if r.Outcome == nil || len(r.Security)+len(r.Network)+len(r.Packages)+len(r.Files)+len(r.FileBlobs) > 0 || !a.Workspace.IsZero() ||
		slices.Contains([]job.Status{job.Error, job.Cancelled, job.Rejected}, r.Outcome.Status) {
		return nil
	}
	size := 0
	for _, e := range r.Output {
		size += len(e.Data)
	}
	if size > maxGroupedBytes {
		return nil
	}
	outcome, err := newOutcomeJSON(*r.Outcome, nil)
	if err != nil || size+len(outcome.Detail) > maxGroupedBytes {
		return nil
	}
	e := &End{row: endJSON{Job: a.ID, Token: a.token, Detail: outcome.Detail}}
	e.row.Facts.Outcome = outcome.Outcome
	e.row.Private.Message, e.row.Facts.Message = outcome.Message, ""
	if outcome.Detail != "" {
		e.row.Private.DetailSHA256 = hexSum([]byte(outcome.Detail))
	}
	e.row.Private.Trail, e.chunks, e.data = a.numberChunks(r.Output)
	e.row.OutputBytes = e.row.Private.Trail.Bytes
	signed := a.sign(e.row.Private.Trail, outcome)
	e.row.Facts.Signature, e.row.Private.SignatureSalt = signed.Signature, signed.Salt
	return e
}

func finishArguments(ends []*End) []any {
	type chunkJSON struct {
		chunkHead
		Job job.ID `json:"job_id"`
		// Place is that of the chunk's bytes in data, from 1.
		Place int `json:"place"`
	}
	var (
		ids    [][16]byte
		rows   []*endJSON
		chunks []chunkJSON
		data   [][]byte
	)
	for _, e := range ends {
		ids, rows = append(ids, e.row.Job), append(rows, &e.row)
		for i, head := range e.chunks {
			data = append(data, e.data[i])
			chunks = append(chunks, chunkJSON{head, e.row.Job, len(data)})
		}
	}
	// Cancel locks jobs in this order too.
	slices.SortFunc(rows, func(a, b *endJSON) int { return bytes.Compare(a.Job[:], b.Job[:]) })
	return []any{ids, rows, chunks, data}
}
