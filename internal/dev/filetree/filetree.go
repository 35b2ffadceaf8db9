// Package filetree makes archives for fuzz tests from a few lines of text, and lists trees so that they can be compared.
// A fuzzer that changed an archive's own bytes would rarely get past the checksums.
package filetree

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Seeds are scripts for Archive.
var Seeds = []string{
	"d a 750\nf a/b 755 text\nl c 777 a/b\nh d 644 a/b\nd empty 700\nf é\xff 600",
	"f a/b/c 644 first\nf a/b/c 600 second\nd a 711\nd a 755",
	"l a 777 ..\nf a/outside 644 changed",
	"l a 777 /outside\nf a 644 replaced\nf ../outside 644 changed",
	"h a 644 ../outside\np pipe 644",
	"f a 644 named twice\nh a 644 a",
	"d a 755\nl a 777 missing",
	"l . 777 outside\nf a 644 text",
}

var types = map[string]byte{"f": tar.TypeReg, "d": tar.TypeDir, "l": tar.TypeSymlink, "h": tar.TypeLink, "p": tar.TypeFifo}

// Archive returns a tar archive with an entry for each line TYPE NAME MODE REST. REST is a file's content or a link's
// target. An absolute path is put under top, so that a faulty reader harms nothing else. The owner may use each entry.
func Archive(script, top string) []byte {
	under := func(name string) string {
		if filepath.IsAbs(name) {
			return filepath.Join(top, filepath.Clean(name))
		}
		return name
	}
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for i, line := range strings.Split(script, "\n") {
		words := append(strings.SplitN(line, " ", 4), "", "", "")
		mode, _ := strconv.ParseUint(words[2], 8, 9)
		header := &tar.Header{Typeflag: types[words[0]], Name: under(words[1]), Mode: int64(mode) | 0o600, ModTime: time.Unix(int64(1e9+i), 0)}
		switch header.Typeflag {
		case 0:
			continue
		case tar.TypeReg:
			header.Size = int64(len(words[3]))
		case tar.TypeDir:
			header.Mode |= 0o700
		default:
			header.Linkname = under(words[3])
		}
		if out.WriteHeader(header) == nil && header.Size > 0 {
			_, _ = out.Write([]byte(words[3]))
		}
	}
	_ = out.Close()
	return archive.Bytes()
}

// Top returns a new folder in memory. It has the file "outside", which nothing may change, and the named folders.
func Top(t testing.TB, folders ...string) string {
	top, err := os.MkdirTemp("/dev/shm", "sandtrail-test-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(top) })
	if err := os.WriteFile(filepath.Join(top, "outside"), []byte("outside"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range folders {
		if err := os.Mkdir(filepath.Join(top, name), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return top
}

// List has a line for everything in a folder but the named ones, with its mode, and its time and content or its target.
func List(t testing.TB, dir string, except ...string) string {
	var lines strings.Builder
	if err := filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil || name == dir {
			return err
		}
		for _, left := range except {
			if name == filepath.Join(dir, left) && info.IsDir() {
				return fs.SkipDir
			}
		}
		fmt.Fprintf(&lines, "%q %v", name[len(dir):], info.Mode())
		if target, err := os.Readlink(name); err == nil {
			fmt.Fprintf(&lines, " %q\n", target)
			return nil
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(name)
		}
		fmt.Fprintf(&lines, " %d %.8x\n", info.ModTime().UnixNano(), sha256.Sum256(content))
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return lines.String()
}
