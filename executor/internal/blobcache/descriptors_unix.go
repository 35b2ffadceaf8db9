//go:build unix

package blobcache

import "golang.org/x/sys/unix"

func maxDescriptors() uint64 {
	limit := unix.Rlimit{Cur: 1024}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return limit.Cur
}
