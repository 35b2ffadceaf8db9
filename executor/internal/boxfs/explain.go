package boxfs

import (
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/internal/lib/tartree"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// explain puts the failure of a call on a path in words for its user. creating says that the call was to make
// something there, so that a file or a folder in the way is the path's fault, and does not mean that a file is missing.
func explain(name string, creating bool, err error) *wscall.Error {
	if known, ok := errors.AsType[*wscall.Error](err); ok || err == nil {
		return known
	} else if entry, ok := errors.AsType[*tartree.EntryError](err); ok {
		name, err = path.Join(name, entry.Name), entry.Err
	}
	isFolder, underFile := wscall.IsFolder, wscall.NoFile
	if creating {
		isFolder, underFile = wscall.BadPath, wscall.BadPath
	}
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return wscall.Errorf(wscall.NoFile, "%s: no such file or folder", name)
	case errno == unix.ENOSPC || errno == unix.EFBIG:
		return wscall.Errorf(wscall.DiskFull, "%s does not fit: the workspace is at the size or the number of files that its limits.disk allows", name)
	case errno == unix.EISDIR:
		return wscall.Errorf(isFolder, "%s is a folder, not a file", name)
	case errno == unix.ENOTDIR:
		return wscall.Errorf(underFile, "%s: a file is where a folder should be", name)
	case errno == unix.ENOTEMPTY:
		return wscall.Errorf(wscall.Failed, "%s: the folder is not empty", name)
	case errors.Is(err, tartree.ErrBadArchive):
		return wscall.Errorf(wscall.BadArchive, "%v", err)
	case errno != 0:
		err = errno // The rest names system calls.
	}
	return wscall.Errorf(wscall.Failed, "%s: %v", name, err)
}
