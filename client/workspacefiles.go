package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandtrail/sandtrail/internal/lib/wscall"
	"github.com/sandtrail/sandtrail/job"
)

// MaxPageEntries bounds a page of a folder.
const MaxPageEntries = 1000

// fileAnswer is what a call on files returns. Content is set for a download.
type fileAnswer struct {
	job.FolderPage
	Content *Content
}

// Content is a download from a workspace. Reading fails if it is cut short. It must be closed.
type Content struct {
	io.ReadCloser
	// Length is how many bytes will be read, or -1 if that is not known beforehand.
	Length int64
	// FileSize is the size of the whole file that is being read.
	FileSize int64
}

func (w Workspace) call(ctx context.Context, r wscall.Request, upload io.Reader) (answer fileAnswer, err error) {
	if err := cleanPaths(&r); err != nil {
		return answer, err
	}
	return w.client.transport.fileCall(ctx, w.name, r, upload)
}

// Call is for Sandtrail's own servers, whose Client is Confined. It makes any direct call, and returns the reply and
// what follows that, which must be closed.
func (w Workspace) Call(ctx context.Context, r wscall.Request, upload io.Reader) (wscall.Reply, io.ReadCloser, error) {
	inner := w.client.transport
	if reporter, wrapped := inner.(*readReporter); wrapped {
		inner = reporter.transport
	}
	d, isDirect := inner.(*direct)
	if !isDirect {
		return wscall.Reply{}, nil, errors.ErrUnsupported
	} else if err := cleanPaths(&r); err != nil {
		return wscall.Reply{}, nil, err
	}
	call, reply, err := (&caller{direct: d, name: w.name, request: r}).open(ctx, upload)
	return reply, call, err
}

func cleanPaths(r *wscall.Request) (err error) {
	if r.Path, err = cleanPath("path", r.Path); err != nil {
		return err
	} else if r.Path == "." && slices.Contains([]wscall.Op{wscall.Read, wscall.Write, wscall.Remove, wscall.Move}, r.Op) {
		return &job.FieldError{Field: "path", Reason: "must name something inside /sandbox"}
	} else if r.Op == wscall.Move {
		r.To, err = cleanPath("to", r.To)
	}
	return err
}

func cleanPath(field, name string) (string, error) {
	rest, temporary := strings.CutPrefix(name+"/", "/tmp/")
	if !temporary {
		rest = strings.TrimSuffix(name, "/")
	}
	clean, err := job.CleanPath(cmp.Or(rest, "."))
	if err != nil || name == "/" {
		return "", &job.FieldError{Field: field, Reason: fmt.Sprintf("%.200q %v", name, cmp.Or(err, errors.New("must be a path inside /sandbox")))}
	} else if temporary {
		return path.Join("/tmp", clean), nil
	}
	return clean, nil
}

// Stat describes a file, a folder, or a link itself.
func (w Workspace) Stat(ctx context.Context, path string) (job.FileInfo, error) {
	answer, err := w.call(ctx, wscall.Request{Op: wscall.Stat, Path: path}, nil)
	if err != nil || len(answer.Entries) != 1 {
		return job.FileInfo{}, cmp.Or(err, ErrWorkspaceFailed)
	}
	return answer.Entries[0], nil
}

// List returns a page of a folder. after is the Next of the page before, and limit defaults to MaxPageEntries.
func (w Workspace) List(ctx context.Context, folder, after string, limit int) (job.FolderPage, error) {
	if limit < 0 || limit > MaxPageEntries {
		return job.FolderPage{}, &job.FieldError{Field: "limit", Reason: fmt.Sprint("must be from 1 to ", MaxPageEntries)}
	}
	answer, err := w.call(ctx, wscall.Request{Op: wscall.List, Path: folder, After: after, Limit: cmp.Or(limit, MaxPageEntries)}, nil)
	return answer.FolderPage, err
}

// Files returns the paths and sizes of up to job.MaxFiles regular files of the whole workspace, and whether there are more.
func (w Workspace) Files(ctx context.Context) (files []job.FileInfo, truncated bool, err error) {
	answer, err := w.call(ctx, wscall.Request{Op: wscall.Find, Limit: job.MaxFiles}, nil)
	return answer.Entries, answer.Next != "", err
}

// Read reads a file from an offset, for length bytes or with 0 to its end. It follows links.
func (w Workspace) Read(ctx context.Context, path string, offset, length int64) (*Content, error) {
	if min(offset, length) < 0 || max(offset, length) > 1<<60 {
		return nil, &job.FieldError{Reason: "offset and length must be from 0 to 2^60"}
	}
	answer, err := w.call(ctx, wscall.Request{Op: wscall.Read, Path: path, Offset: offset, Length: length}, nil)
	return answer.Content, err
}

// Write stores a file, and makes the folders above it. It follows links. If it fails, the file stays as it was. With
// the mode 0 a file keeps its own, and a new one gets 644, or 755 if it is a script or an ELF program.
func (w Workspace) Write(ctx context.Context, path string, mode job.FileMode, content io.Reader) error {
	_, err := w.call(ctx, wscall.Request{Op: wscall.Write, Path: path, Mode: uint32(mode & 0o777)}, content)
	return err
}

// MakeFolder makes a folder and those above it, unless it exists.
func (w Workspace) MakeFolder(ctx context.Context, path string) error {
	_, err := w.call(ctx, wscall.Request{Op: wscall.MakeFolder, Path: path}, nil)
	return err
}

// Move renames a file, a folder or a link, and makes the folders above its new name. It replaces a file of that name.
func (w Workspace) Move(ctx context.Context, from, to string) error {
	_, err := w.call(ctx, wscall.Request{Op: wscall.Move, Path: from, To: to}, nil)
	return err
}

// Remove removes a file, a link or an empty folder; with recursive, any folder.
func (w Workspace) Remove(ctx context.Context, path string, recursive bool) error {
	_, err := w.call(ctx, wscall.Request{Op: wscall.Remove, Path: path, Recursive: recursive}, nil)
	return err
}

// Download returns a tar archive of what is in a folder, or only of what matches any of the globs there.
func (w Workspace) Download(ctx context.Context, folder string, globs ...string) (*Content, error) {
	if err := (job.Job{Cmd: openingCommand, Outputs: globs}).Validate(); err != nil {
		bad, _ := errors.AsType[*job.FieldError](err)
		return nil, &job.FieldError{Field: "glob", Reason: bad.Reason}
	}
	r := wscall.Request{Op: wscall.Pack, Path: folder}
	for _, pattern := range globs {
		clean, _ := job.CleanPath(pattern)
		r.Globs = append(r.Globs, clean)
	}
	answer, err := w.call(ctx, r, nil)
	return answer.Content, err
}

// Upload unpacks a tar archive into a folder, which it makes if need be. If it fails, the files before the failure stay.
func (w Workspace) Upload(ctx context.Context, folder string, archive io.Reader) error {
	_, err := w.call(ctx, wscall.Request{Op: wscall.Unpack, Path: folder}, archive)
	return err
}

// Watch follows the changes in a folder. It must be closed.
type Watch struct {
	next func() (wscall.Event, error)
	io.Closer
}

// Watch returns once changes in a folder are being watched; with recursive, those in the folders beneath it too.
func (w Workspace) Watch(ctx context.Context, folder string, recursive bool) (*Watch, error) {
	folder, err := cleanPath("path", folder)
	if err != nil {
		return nil, err
	}
	return w.client.transport.watchFiles(ctx, w.name, wscall.Request{Op: wscall.Watch, Path: folder, Recursive: recursive})
}

// Next waits for a change. After an error, such as that of a pause, changes have been missed and no more follow.
func (w *Watch) Next() (job.FileEvent, error) {
	event, err := w.next()
	if err != nil {
		err = explainCut(err)
	} else if event.Error != nil {
		err = explainRefusal(event.Error)
	}
	return job.FileEvent{Path: event.Path, Change: event.Change}, err
}

func fileInfo(e wscall.Entry) job.FileInfo {
	types := map[fs.FileMode]job.FileType{0: job.RegularFile, fs.ModeDir: job.Folder, fs.ModeSymlink: job.SymbolicLink}
	info := job.FileInfo{
		Path: strings.ToValidUTF8(string(e.Path), "\uFFFD"), Type: cmp.Or(types[e.Mode.Type()], job.OtherFile),
		Mode: job.FileMode(e.Mode.Perm()), ModifiedAt: e.Modified, Target: strings.ToValidUTF8(string(e.Link), "\uFFFD"),
	}
	if e.Mode.IsRegular() {
		info.Size = e.Size
	}
	if !utf8.Valid(e.Path) {
		info.PathBase64 = e.Path
	}
	return info
}
