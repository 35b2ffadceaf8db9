package boxfs

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// maxAttributeBytes is more than a workspace's disk lets one file have.
const maxAttributeBytes = 8 << 10

var errManyAttributes = errors.New("its extended attributes, which are too large")

// pathAt names an entry of an open folder, for the calls on extended attributes, which take no descriptor of one.
func pathAt(dir int, name string) string {
	if dir == unix.AT_FDCWD {
		return name
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", dir, name)
}

// readAttributes returns those whose names have one of the prefixes, in the form of wire.Entry's. It follows no last link.
func readAttributes(file string, prefixes ...string) (attributes []string, err error) {
	if size, _ := unix.Llistxattr(file, nil); size <= 0 {
		return nil, nil
	}
	buffer := make([]byte, maxAttributeBytes)
	size, err := unix.Llistxattr(file, buffer)
	if err != nil {
		return nil, errManyAttributes
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			continue
		} else if size, err = unix.Lgetxattr(file, name, buffer); errors.Is(err, unix.ERANGE) || size > len(buffer) {
			return nil, errManyAttributes
		} else if err == nil {
			attributes, buffer = append(attributes, name+"\x00"+string(buffer[:size])), buffer[size:]
		}
	}
	return attributes, nil
}

// restoreAttributes leaves them out on a file system that has none, which only a workspace in memory can be.
func restoreAttributes(file string, attributes []string) error {
	for _, attribute := range attributes {
		name, value, _ := strings.Cut(attribute, "\x00")
		if err := unix.Lsetxattr(file, name, []byte(value), 0); err != nil && !errors.Is(err, unix.ENOTSUP) {
			return err
		}
	}
	return nil
}

// inFolder calls use with a path of a place that no link above it can redirect.
func inFolder(at Place, use func(file string) error) error {
	dir, err := at.OpenFile(path.Dir(at.Path), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(pathAt(int(dir.Fd()), path.Base(at.Path)))
}

func readMetadata(at Place) (metadata map[string]string) {
	_ = inFolder(at, func(file string) error {
		attributes, err := readAttributes(file, wscall.MetadataPrefix)
		metadata = make(map[string]string, len(attributes))
		for _, attribute := range attributes {
			name, value, _ := strings.Cut(strings.TrimPrefix(attribute, wscall.MetadataPrefix), "\x00")
			metadata[name] = value
		}
		return err
	})
	return metadata
}

func replaceMetadata(at Place, metadata map[string]string) error {
	return inFolder(at, func(file string) (err error) {
		for name := range readMetadata(at) {
			err = errors.Join(err, unix.Lremovexattr(file, wscall.MetadataPrefix+name))
		}
		for name, value := range metadata {
			err = errors.Join(err, unix.Lsetxattr(file, wscall.MetadataPrefix+name, []byte(value), 0))
		}
		if errno, failed := errors.AsType[unix.Errno](err); failed {
			return wscall.Errorf(wscall.Failed, "%s was written, but its metadata cannot be stored: %v", at.Path, errno)
		}
		return nil
	})
}
