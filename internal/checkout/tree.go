package checkout

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/internal/lib/spool"
)

const (
	maxEntries = 500_000
	// maxLinkHops is the kernel's own limit.
	maxLinkHops = 40
)

// Tree is a checkout. As a file system it has the working files without any .git, and no link leads out of it.
type Tree struct {
	Commit string
	// Archive is a tar archive of all of it.
	Archive executor.Content
	root    *node
}

// node is a file, a folder or a link. It is its own fs.FileInfo.
type node struct {
	name, link string
	mode       fs.FileMode
	content    spool.Section
	children   map[string]*node
}

func (n *node) Name() string       { return n.name }
func (n *node) Size() int64        { return n.content.Size() }
func (n *node) Mode() fs.FileMode  { return n.mode }
func (n *node) ModTime() time.Time { return time.Unix(0, 0) }
func (n *node) IsDir() bool        { return n.mode.IsDir() }
func (n *node) Sys() any           { return nil }

type countingReader struct {
	io.Reader
	count int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count += int64(n)
	return n, err
}

func (t *Tree) index(ctx context.Context, archive *spool.Spool) error {
	content, err := archive.Open(ctx)
	if err != nil {
		return err
	}
	defer content.Close()
	t.root = &node{name: ".", mode: fs.ModeDir | 0o755, children: map[string]*node{}}
	position, folders := &countingReader{Reader: content}, map[string]*node{".": t.root}
	for in, count := tar.NewReader(position), 0; count < maxEntries; count++ {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		n := &node{name: path.Base(name), link: header.Linkname, mode: header.FileInfo().Mode(), content: archive.Section(position.count, header.Size)}
		if parent := folders[path.Dir(name)]; parent != nil && name != "." && n.name != ".git" {
			if parent.children[n.name] = n; n.IsDir() {
				folders[name], n.children = n, map[string]*node{}
			}
		}
	}
	return fmt.Errorf("it has more than %d files", maxEntries)
}

// find follows the links on the way to a node, and with follow, that which it is itself.
func (t *Tree) find(name string, follow bool) (*node, error) {
	above, rest := []*node{t.root}, strings.Split(name, "/")
	for hops := 0; len(rest) > 0; {
		part := rest[0]
		next := above[len(above)-1].children[part]
		switch rest = rest[1:]; {
		case part == "." || part == "":
		case part == ".." && len(above) > 1:
			above = above[:len(above)-1]
		case next == nil || hops > maxLinkHops:
			return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
		case next.mode&fs.ModeSymlink == 0 || len(rest) == 0 && !follow:
			above = append(above, next)
		case path.IsAbs(next.link):
			return nil, &fs.PathError{Op: "open", Path: name, Err: errors.New("a link leads out of the repository")}
		default:
			hops, rest = hops+1, append(strings.Split(next.link, "/"), rest...)
		}
	}
	return above[len(above)-1], nil
}

type openFile struct {
	io.ReadCloser
	node *node
}

func (f openFile) Stat() (fs.FileInfo, error) { return f.node, nil }

// Open implements fs.FS.
func (t *Tree) Open(name string) (fs.File, error) {
	n, err := t.find(name, true)
	if err != nil {
		return nil, err
	}
	content := io.NopCloser(strings.NewReader(""))
	if !n.IsDir() {
		content, err = n.content.Open(context.Background())
	}
	return openFile{content, n}, err
}

// ReadDir implements fs.ReadDirFS.
func (t *Tree) ReadDir(name string) (entries []fs.DirEntry, err error) {
	n, err := t.find(name, true)
	if err != nil {
		return nil, err
	}
	for _, child := range n.children {
		entries = append(entries, fs.FileInfoToDirEntry(child))
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}

// Lstat implements fs.ReadLinkFS.
func (t *Tree) Lstat(name string) (fs.FileInfo, error) { return t.find(name, false) }

// ReadLink implements fs.ReadLinkFS.
func (t *Tree) ReadLink(name string) (string, error) {
	n, err := t.find(name, false)
	if err != nil {
		return "", err
	}
	return n.link, nil
}
