package executor

import (
	"errors"
	"strings"
	"sync"
	"testing"
)

func TestCacheIsBoundedAndKeepsTenantsApart(t *testing.T) {
	c, built := newCache(2*(100+entryCost)), ""
	get := func(tenant, name string) {
		files, err := c.get(t.Context(), cacheKey{tenant, name}, func() ([]file, error) {
			if built += name; name == "!" {
				return nil, errors.New("refused")
			}
			return []file{{content: strings.Repeat(name, 100)}}, nil
		})
		if (err != nil) != (name == "!") || err == nil && files[0].content[:1] != name {
			t.Errorf("%s: got %v, %v", name, files, err)
		}
	}
	var together sync.WaitGroup
	for range 8 {
		together.Go(func() { get("one", "a") })
	}
	together.Wait()
	for _, name := range "ba!!cab" {
		get("one", string(name))
	}
	if get("two", "b"); built != "ab!!cbb" || c.size > c.most {
		t.Errorf("built %s, and holds %d bytes", built, c.size)
	}
}
