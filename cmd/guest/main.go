// Command guest is process 1 of every box. Workers start it; it is of no use by hand.
//
// Named mappings cannot merge, and each one makes a fork slower.
//
//go:debug decoratemappings=0
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/sandtrail/sandtrail/executor/guest"
)

// The guest needs the process's first thread.
func init() { runtime.LockOSThread() }

func main() {
	if err := guest.Main(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}
