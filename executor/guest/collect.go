package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/glob"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
)

const maxPathBytes = 1024

var errTooManyFiles = errors.New("it is past the limit on the number of files")

// collection is one Get under way.
type collection struct {
	wire.Get
	root    *os.Root
	out     *tunnel.Writer
	matched map[string]bool
}

// get sends the regular files that match. It follows no link, and opens nothing else.
func (s *scratch) get(request wire.Get, out *tunnel.Writer) {
	_ = os.Chmod(wire.Sandbox, 0o755)
	c := &collection{Get: request, root: s.files.Sandbox, out: out, matched: map[string]bool{}}
	if at := s.files.At(request.In); request.In == "" {
		c.walk(".")
	} else if root, err := at.OpenRoot(at.Path); err == nil {
		defer root.Close()
		c.root = root
		c.walk(".")
	}
	for _, pattern := range c.Globs {
		if !c.matched[pattern] {
			c.skip(pattern, "nothing matches")
		}
	}
}

func (c *collection) walk(dir string) {
	entries, err := fs.ReadDir(c.root.FS(), dir)
	if err != nil {
		c.skip(dir, "the folder cannot be read")
	}
	for _, entry := range entries {
		name := strings.TrimPrefix(dir+"/"+entry.Name(), "./")
		switch {
		case c.Except != "" && strings.HasPrefix(name, c.Except):
		case entry.IsDir() && !c.mayMatchUnder(name), !entry.IsDir() && !c.matches(name):
		case len(name) > maxPathBytes:
			c.skip(name[:maxPathBytes], "the path is too long")
		case !utf8.ValidString(name):
			c.skip(name, "the name is not UTF-8")
		case entry.IsDir():
			c.walk(name)
		case entry.Type()&fs.ModeSymlink != 0 && c.Links:
			if err := c.sendLink(name); err != nil {
				c.skip(name, err.Error())
			}
		case entry.Type()&fs.ModeSymlink != 0:
			c.skip(name, "it is a symbolic link")
		case !entry.Type().IsRegular():
			c.skip(name, "it is not a regular file")
		default:
			if err := c.send(name); err != nil {
				c.skip(name, err.Error())
			}
		}
	}
}

func (c *collection) mayMatchUnder(dir string) bool {
	return slices.ContainsFunc(c.Globs, func(pattern string) bool { return glob.MayMatchUnder(pattern, dir) })
}

// matches also notes which patterns have matched.
func (c *collection) matches(name string) (found bool) {
	for _, pattern := range c.Globs {
		if glob.MatchFile(pattern, name) {
			c.matched[pattern], found = true, true
		}
	}
	return found
}

func (c *collection) send(name string) error {
	// A background process may have swapped the file for a pipe since it was listed.
	file, err := c.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return errors.New("it cannot be read")
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil || !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	case c.Files == 0:
		return errTooManyFiles
	case info.Size() > c.Bytes:
		return fmt.Errorf("its %d bytes are past the limit on the files' total size", info.Size())
	}
	c.Files, c.Bytes = c.Files-1, c.Bytes-info.Size()
	c.out.Queue(wire.Encode(wire.KindFile, wire.File{Path: name, Size: info.Size(), Mode: uint16(info.Mode().Perm())}))
	buffer, _ := copyBuffers.Get().(*[wire.MaxData]byte)
	defer copyBuffers.Put(buffer)
	for content := io.LimitReader(file, info.Size()); ; {
		n, _ := content.Read(buffer[:])
		if c.out.Queue(wire.Frame{Kind: wire.KindData, Payload: buffer[:n]}); n == 0 {
			return nil
		}
	}
}

func (c *collection) sendLink(name string) error {
	target, err := c.root.Readlink(name)
	if err != nil {
		return errors.New("it cannot be read")
	} else if c.Files == 0 {
		return errTooManyFiles
	}
	c.Files--
	c.out.Queue(wire.Encode(wire.KindFile, wire.File{Path: name, Link: target}))
	c.out.Queue(wire.Frame{Kind: wire.KindData})
	return nil
}

func (c *collection) skip(name, reason string) {
	c.out.Queue(wire.Encode(wire.KindSkipped, wire.Skipped{Path: name, Reason: reason}))
}
