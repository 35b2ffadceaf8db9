package store

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// ErrNoPreview says that a preview URL never existed, has expired, or was revoked.
var ErrNoPreview = errors.New("no such preview")

// PreviewTarget is where a preview URL leads.
type PreviewTarget struct {
	Tenant, Workspace string
	// Actor made the URL.
	Actor string
	Port  uint16
	Open  bool
	// Left is the time until the URL expires.
	Left time.Duration
}

// PublishPreviewURL sets the pattern of the preview URLs that are made from now on. Its * stands for a token.
func (s *Store) PublishPreviewURL(ctx context.Context, pattern string) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.publish_preview_url($1)", pattern)
	return err
}

// AddPreview makes a URL for a port of a workspace.
func (s *Store) AddPreview(ctx context.Context, by Origin, name string, port uint16, lifetime time.Duration) (p job.Preview, err error) {
	var pattern *string
	token := strings.ToLower(rand.Text())
	digest := sha256.Sum256([]byte(token))
	err = s.pool.QueryRow(ctx, "SELECT * FROM sandtrail.add_preview($1, $2, $3, $4, $5, $6)", by.Tenant, name, by.Actor, digest[:], port, lifetime).
		Scan(&pattern, &p.ExpiresAt)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return p, fmt.Errorf("%w: %s", ErrNoWorkspace, name)
	case err != nil:
		return p, err
	case pattern == nil:
		return p, errors.New("previews are served by `worker api`, and none has run in this fleet")
	}
	return job.Preview{URL: strings.Replace(*pattern, "*", token, 1) + "/", ExpiresAt: p.ExpiresAt.UTC()}, nil
}

// RevokePreviews ends all of a workspace's preview URLs.
func (s *Store) RevokePreviews(ctx context.Context, by Origin, name string) error {
	var found bool
	if err := s.pool.QueryRow(ctx, "SELECT sandtrail.revoke_previews($1, $2, $3)", by.Tenant, name, by.Actor).Scan(&found); err != nil || found {
		return err
	}
	return fmt.Errorf("%w: %s", ErrNoWorkspace, name)
}

// FindPreview looks up the token of a preview URL.
func (s *Store) FindPreview(ctx context.Context, token string) (PreviewTarget, error) {
	digest := sha256.Sum256([]byte(token))
	rows, _ := s.pool.Query(ctx, "SELECT * FROM sandtrail.find_preview($1)", digest[:])
	target, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[PreviewTarget])
	if errors.Is(err, pgx.ErrNoRows) {
		err = ErrNoPreview
	}
	return target, err
}
