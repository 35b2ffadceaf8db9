package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/job"
)

// Pulling starts the reason of a Pass that ends by itself, once the worker has an image from the fleet's registry.
const Pulling = "it is pulling"

// PublishedImage is one in the fleet's registry.
type PublishedImage struct {
	Digest, ManifestDigest string
	// Names are those under which every worker should have it, unless a newer image has them too.
	Names   []string
	Created time.Time
	// Build is the job that made it, if one did.
	Build *job.ID
}

const selectImages = "SELECT image_digest, manifest_digest, names, created_at, build FROM sandtrail.images i "

func (s *Store) images(ctx context.Context, sql string, args ...any) ([]PublishedImage, error) {
	rows, _ := s.pool.Query(ctx, selectImages+sql, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[PublishedImage])
}

// PublishedImages returns the published images that have one of the digests.
func (s *Store) PublishedImages(ctx context.Context, digests ...string) ([]PublishedImage, error) {
	return s.images(ctx, "WHERE image_digest = ANY ($1)", digests)
}

// NamedImages returns the published images that have names, newest first.
func (s *Store) NamedImages(ctx context.Context) ([]PublishedImage, error) {
	return s.images(ctx, "WHERE names <> '{}' ORDER BY created_at DESC, image_digest")
}

// ErasedImages returns the published images whose builds have been erased or purged.
func (s *Store) ErasedImages(ctx context.Context) ([]PublishedImage, error) {
	return s.images(ctx, "WHERE build IS NOT NULL AND NOT EXISTS (SELECT FROM sandtrail.build_states WHERE job_id = i.build)")
}

// PublishImage says that an image has been pushed.
func (s *Store) PublishImage(ctx context.Context, i PublishedImage) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.publish_image($1, $2, $3, $4, $5)", i.Digest, i.ManifestDigest, i.Names, i.Created, i.Build)
	return err
}

// WithdrawImage forgets a published image, or with a name in place of its digest, stops workers from pulling that name.
func (s *Store) WithdrawImage(ctx context.Context, digestOrName string) error {
	_, err := s.pool.Exec(ctx, "SELECT sandtrail.withdraw_image($1)", digestOrName)
	return err
}
