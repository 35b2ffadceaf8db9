package copytar

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Argument has the guest program call Run. A Command's text follows it.
const Argument = "copy-files"

// Command is one thing to do with a box's files. The image may have no program that could.
type Command struct {
	// Pack writes an archive to standard output, and Unpack reads one from standard input.
	Pack   *Sources     `json:",omitempty"`
	Unpack *Destination `json:",omitempty"`
	// Remove deletes a path. If that is the working directory or above it, it is only emptied.
	Remove string `json:",omitempty"`
}

// Args returns the guest program's arguments.
func (c Command) Args() []string {
	text, _ := json.Marshal(c) // It has only strings and booleans.
	return []string{Argument, string(text)}
}

// Run carries out a Command, given as text. It follows links wherever they lead, so it is only for a build's own box.
func Run(text string, in io.Reader, out io.Writer) error {
	var c Command
	switch err := json.Unmarshal([]byte(text), &c); {
	case err != nil:
		return fmt.Errorf("read the command: %w", err)
	case c.Pack != nil:
		return Pack(out, rootFS{}, *c.Pack, nil)
	case c.Unpack != nil:
		return c.Unpack.unpack(in)
	}
	cwd, _ := os.Getwd()
	if below, _ := filepath.Rel(c.Remove, cwd); !filepath.IsLocal(below) {
		return os.RemoveAll(c.Remove)
	}
	entries, err := os.ReadDir(c.Remove)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(c.Remove, entry.Name())))
	}
	return err
}

// rootFS is os.DirFS("/"), except that it also takes names that are not UTF-8.
type rootFS struct{}

func (rootFS) Open(name string) (fs.File, error)      { return os.Open("/" + name) }
func (rootFS) Stat(name string) (fs.FileInfo, error)  { return os.Stat("/" + name) }
func (rootFS) Lstat(name string) (fs.FileInfo, error) { return os.Lstat("/" + name) }
func (rootFS) ReadLink(name string) (string, error)   { return os.Readlink("/" + name) }

// isVacant reports whether a path is missing or an empty folder.
func isVacant(name string) bool {
	entries, err := os.ReadDir(name)
	return errors.Is(err, fs.ErrNotExist) || err == nil && len(entries) == 0
}
