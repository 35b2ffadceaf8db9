package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sandtrail/sandtrail/job"
)

func hashMismatch(expected, found string) *job.SecurityEvent {
	if expected = strings.ToLower(expected); expected == "" || expected == found {
		return nil
	}
	return &job.SecurityEvent{Type: job.CodeHashMismatch, Reason: fmt.Sprintf("the code's hash is %s, not the expected %s", found, expected)}
}

// Mismatch returns the event to record if fetched code does not have the hash that the job expects.
func (a *Attempt) Mismatch(code []byte) *job.SecurityEvent {
	return hashMismatch(a.Job.CodeSHA256, hexSum(code))
}

// KeepCode commits the bytes that a job's code_url gave, and returns the job's code: these bytes, or those
// that an earlier attempt kept. With nil it only looks, and returns nil if there are none yet.
func (s *Store) KeepCode(ctx context.Context, a *Attempt, code []byte) ([]byte, error) {
	var (
		held       bool
		hash       *string
		kept       []byte
		file       = File{Role: roleCode, Path: a.Job.FileName, SHA256: hexSum(code), Size: int64(len(code))}
		submitting = code != nil
	)
	err := s.pool.QueryRow(ctx, "SELECT * FROM sandtrail.keep_code($1, $2, $3, $4, $5)", a.ID, a.token, file, FilesDigest([]File{file}), code).
		Scan(&held, &hash, &kept)
	switch {
	case err != nil:
		return nil, fmt.Errorf("store the fetched code: %w", err)
	case !held:
		return nil, ErrFenced
	case hash == nil && !submitting:
		return nil, nil
	case hash == nil || hexSum(kept) != *hash:
		return nil, errors.Join(ErrFenced, errors.New("the stored code does not have its recorded hash"))
	}
	return append([]byte{}, kept...), nil
}
