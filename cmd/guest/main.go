// Command guest is process 1 of every box. Workers start it; it is of no use by hand.
//
// Named mappings cannot merge, and each one makes a fork slower.
//
//go:debug decoratemappings=0
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/sandtrail/sandtrail/executor/guest"
	"github.com/sandtrail/sandtrail/internal/lib/loopdisk"
)

// The guest needs the process's first thread.
func init() { runtime.LockOSThread() }

func main() {
	serve := guest.Serve
	if len(os.Args) == 2 && os.Args[1] == loopdisk.ServeArgument {
		serve = func() error { return loopdisk.Serve(os.Stdin, os.Stdout) }
	}
	if err := serve(); err != nil {
		fmt.Fprintln(os.Stderr, "guest:", err)
		os.Exit(1)
	}
}
