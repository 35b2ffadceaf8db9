//go:build !amd64

package microvm

// readTSC is never called, since New refuses such a host.
func readTSC() uint64 { return 0 }
