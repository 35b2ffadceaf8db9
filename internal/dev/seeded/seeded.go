// Package seeded makes property tests repeatable. Packages that testenv imports use it in place of testenv.Main.
package seeded

import (
	"flag"
	"testing"
)

// Run runs a package's tests. Its property tests are the same in every run, and quick, unless rapid's own flags say otherwise.
func Run(m *testing.M) (code int) {
	_, _, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "40"), flag.Set("rapid.nofailfile", "true")
	return m.Run()
}
