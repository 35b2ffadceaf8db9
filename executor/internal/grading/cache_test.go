package grading

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandtrail/sandtrail/executor/internal/guestconn"
)

func TestCacheBuildsOnceAndKeepsTenantsApart(t *testing.T) {
	c, built := newFileCache(cacheBytes), ""
	get := func(tenant, name string) {
		files, err := c.get(t.Context(), cacheKey{tenant, name}, func() ([]guestconn.File, error) {
			if built += name; name == "!" {
				return nil, errors.New("refused")
			}
			return []guestconn.File{{Content: guestconn.Text(name)}}, nil
		})
		if (err != nil) != (name == "!") || err == nil && files[0].Content != guestconn.Text(name) {
			t.Errorf("%s: got %v, %v", name, files, err)
		}
	}
	var together sync.WaitGroup
	for range 8 {
		together.Go(func() { get("one", "a") })
	}
	together.Wait()
	for _, name := range "ba!!ab" {
		get("one", string(name))
	}
	if get("two", "b"); built != "ab!!b" {
		t.Errorf("built %s", built)
	}
}

func TestCacheIsBounded(t *testing.T) {
	const maxBytes = 10 * (100 + fileOverhead)
	c := newFileCache(maxBytes)
	for i := range 100 {
		_, _ = c.get(t.Context(), cacheKey{name: strconv.Itoa(i)}, func() ([]guestconn.File, error) {
			return []guestconn.File{{Content: guestconn.Text(strings.Repeat("x", 100))}}, nil
		})
	}
	if c.entries.CleanUp(); c.entries.WeightedSize() > maxBytes || c.entries.WeightedSize() == 0 {
		t.Errorf("the cache holds %d bytes", c.entries.WeightedSize())
	}
}
