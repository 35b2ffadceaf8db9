// Package userid picks user ids that no person has, and looks up those of an image's users.
package userid

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
)

// Random returns an id that the process's user namespace maps.
func Random() int {
	const high = 1 << 30
	table, _ := os.ReadFile("/proc/self/uid_map")
	for line := range strings.Lines(string(table)) {
		var inside, outside, count int
		if _, err := fmt.Sscan(line, &inside, &outside, &count); err == nil && count > 4096 && count < high {
			return inside + 2048 + rand.N(min(count, 60000)-2048)
		}
	}
	return high + rand.N(high/2)
}
