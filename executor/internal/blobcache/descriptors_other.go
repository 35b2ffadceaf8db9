//go:build !unix

package blobcache

// maxDescriptors lets the producers' programs, which link this package, build for Windows.
func maxDescriptors() uint64 { return 1024 }
