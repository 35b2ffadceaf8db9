package grading

import (
	"context"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
)

const (
	// cacheBytes bounds the compiled validators that are kept between jobs.
	cacheBytes = 64 << 20
	// cacheIdle is how long they are kept unused, and so how long a copy can outlast its erasure.
	cacheIdle = 5 * time.Minute
	// fileOverhead is about what a cached file takes beside its content.
	fileOverhead = 512
)

// cacheKey keeps tenants apart, so that none can tell what another has stored.
type cacheKey struct{ tenant, name string }

// fileCache holds compiled validators in memory, up to a total size.
type fileCache struct {
	entries *otter.Cache[cacheKey, []guestconn.File]
}

func newFileCache(maxBytes uint64) *fileCache {
	return &fileCache{otter.Must(&otter.Options[cacheKey, []guestconn.File]{
		MaximumWeight: maxBytes, ExpiryCalculator: otter.ExpiryAccessing[cacheKey, []guestconn.File](cacheIdle),
		Weigher: func(_ cacheKey, files []guestconn.File) (size uint32) {
			for _, f := range files {
				size += uint32(f.Content.Size()) + fileOverhead
			}
			return size
		},
	})}
}

// get builds what is missing once, however many ask for it. If that fails, each of the others tries for
// itself, since the failure may be only the first one's, such as its job being cancelled.
func (c *fileCache) get(ctx context.Context, key cacheKey, build func() ([]guestconn.File, error)) ([]guestconn.File, error) {
	for {
		built := false
		files, err := c.entries.Get(ctx, key, otter.LoaderFunc[cacheKey, []guestconn.File](func(context.Context, cacheKey) ([]guestconn.File, error) {
			built = true
			return build()
		}))
		if err == nil || built || ctx.Err() != nil {
			return files, err
		}
	}
}
