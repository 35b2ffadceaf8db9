package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/sandtrail/sandtrail/job"
)

// FlowClaim asks for the next jobs of a flow.
type FlowClaim struct {
	Flow Flow
	// Tokens has a new id for each job that is wanted. It identifies the attempt, and fences its writes.
	Tokens []job.ID
}

// FlowGrant is the answer to a FlowClaim.
type FlowGrant struct {
	// Started has the jobs to run, each with one of the claim's tokens. Their start records are committed.
	Started []*Attempt
	// Rejected has the jobs that were ended because the worker's policy rejects them.
	Rejected []Change
	// State is the flow's, after the claim. With FlowUnknown, the worker must pass Question to Admit.
	State    FlowState
	Question Question
}

// Exchange commits the ends of some of a worker's attempts and then starts its next jobs, within the limits of its
// host and of each tenant. It is one transaction and one round trip. It returns the jobs that it ended, and a grant for
// each claim. Any other end must go through Report. After an error, RecoverClaims tells what was started.
func (s *Store) Exchange(ctx context.Context, w Worker, ends []*End, claims []FlowClaim) (ended []job.ID, grants []FlowGrant, err error) {
	var batch pgx.Batch
	if len(ends) > 0 {
		batch.Queue("SELECT sandtrail.finish_jobs($1, $2, $3, $4)", finishArguments(ends)...).QueryRow(func(row pgx.Row) error { return row.Scan(&ended) })
	}
	if len(claims) > 0 {
		batch.Queue("SELECT * FROM sandtrail.start_jobs($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)", startArguments(w, claims)...).
			Query(func(rows pgx.Rows) (err error) {
				grants, err = readGrants(rows, claims)
				return err
			})
	}
	if err := s.pool.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, nil, fmt.Errorf("end and claim jobs: %w", err)
	}
	return ended, grants, nil
}

// RecoverClaims returns a grant for each claim of an Exchange that failed, with the jobs that it started all the same.
func (s *Store) RecoverClaims(ctx context.Context, w Worker, claims []FlowClaim) ([]FlowGrant, error) {
	var tokens [][16]byte
	for _, c := range claims {
		tokens = appendIDs(tokens, c.Tokens...)
	}
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.recover_claims($1, $2, $3)", w.ID, w.Host, tokens)
	grants, err := readGrants(rows, claims)
	if err != nil {
		return nil, fmt.Errorf("claim a job: %w", err)
	}
	return grants, nil
}

// appendIDs converts ids to the type that pgx encodes fastest.
func appendIDs(to [][16]byte, ids ...job.ID) [][16]byte {
	for _, id := range ids {
		to = append(to, id)
	}
	return to
}

func startArguments(w Worker, claims []FlowClaim) []any {
	var (
		tenants       []string
		ranks         []int16
		keys          []int64
		classes       [][]byte
		inWorkspace   []bool
		heads, tokens [][16]byte
		counts        []int32
	)
	for _, c := range claims {
		f := c.Flow
		tenants, ranks, keys = append(tenants, f.Tenant), append(ranks, int16(rank(f.Priority))), append(keys, f.Key)
		classes, inWorkspace, heads = append(classes, f.class), append(inWorkspace, f.InWorkspace), append(heads, f.Head)
		counts, tokens = append(counts, int32(len(c.Tokens))), appendIDs(tokens, c.Tokens...)
	}
	return []any{[16]byte(w.ID), w.Host, tenants, ranks, keys, classes, inWorkspace, heads, counts, tokens}
}

// readGrants reads rows of the type sandtrail.claimed.
func readGrants(rows pgx.Rows, claims []FlowClaim) ([]FlowGrant, error) {
	defer rows.Close()
	grants := make([]FlowGrant, len(claims))
	for i := range grants {
		grants[i].State = FlowReady
	}
	for rows.Next() {
		var (
			a        Attempt
			number   int
			answer   string
			needs    *string
			network  *job.Network
			hashes   []string
			contents [][]byte
		)
		if err := rows.Scan(&number, &answer, &needs, nullable{&a.ID}, nullable{&a.Batch}, nullable{&a.token},
			nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil, nil); err != nil {
			return nil, err
		}
		switch answer {
		case "started":
			if err := rows.Scan(nil, nil, nil, nil, nil, nil, &a.Number, &a.Attempts, &a.Trail, &a.ImageDigest, &a.Limits, &a.Sealed,
				nullable{&a.Workspace}, &network, &a.Waited, &a.spec, &hashes, &contents, (*zeronull.Text)(&a.CheckerImageDigest), &a.Backend,
				(*zeronull.Text)(&a.TraceParent)); err != nil {
				return nil, err
			}
			if network != nil {
				a.Network = *network
			}
			at := slices.IndexFunc(claims, func(c FlowClaim) bool { return slices.Contains(c.Tokens, a.token) })
			a.Tenant, a.Priority = claims[at].Flow.Tenant, claims[at].Flow.Priority
			a.setJob(a.spec, hashes, contents)
			grants[at].Started = append(grants[at].Started, &a)
		case "rejected":
			grants[number-1].Rejected = append(grants[number-1].Rejected, Change{ID: a.ID, Batch: a.Batch})
		case "ask":
			grants[number-1].State, grants[number-1].Question = FlowUnknown, Question{*needs}
		default:
			grants[number-1].State = FlowState(answer)
		}
	}
	return grants, rows.Err()
}

// SetExtraSlots sets how many slots an attempt holds besides its own. It reports false, and changes nothing, if the host or
// the tenant's cap has no room for them. Unlike an Attempt's other uses, it may run alongside Report.
func (s *Store) SetExtraSlots(ctx context.Context, a *Attempt, slots int) (granted bool, err error) {
	err = s.pool.QueryRow(ctx, "SELECT sandtrail.set_extra_slots($1, $2, $3)", a.ID, a.token, slots).Scan(&granted)
	return granted, err
}
