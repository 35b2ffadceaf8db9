// Command guest is process 1 of every box. Workers start it; it is of no use by hand.
package main

import (
	"fmt"
	"os"

	"github.com/sandtrail/sandtrail/executor/guest"
)

func main() {
	if err := guest.Serve(); err != nil {
		fmt.Fprintln(os.Stderr, "guest:", err)
		os.Exit(1)
	}
}
