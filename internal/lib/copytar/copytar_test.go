package copytar_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/filetree"
	"github.com/sandtrail/sandtrail/internal/lib/copytar"
)

var (
	symbolicLink = regexp.MustCompile(`(?m)^l `)
	// times matches those in a listing. A build does not keep the times of folders.
	times = regexp.MustCompile(`(?m) \d+( \w+)$`)
)

// FuzzCopy unpacks any archive, as ADD does, and copies the result, as COPY does. Unless a symbolic link points
// there, nothing outside the destination may change. The copy must be exact.
func FuzzCopy(f *testing.F) {
	for _, script := range filetree.Seeds {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		if len(script) > 2000 || symbolicLink.MatchString(script) && strings.Contains(script, "..") {
			return // It could reach past the test's own folder.
		}
		top, owner := filetree.Top(t, "tree", "copy"), fmt.Sprint(os.Getuid(), ":", os.Getgid())
		unpack := func(folder string, archive []byte) error {
			return copytar.Run(copytar.Command{Unpack: &copytar.Destination{Path: top + folder, Owner: owner}}.Args()[1], bytes.NewReader(archive), nil)
		}
		outside := filetree.List(t, top, "tree")
		_ = unpack("/tree/", filetree.Archive(script, top+"/tree"))
		if info, err := os.Lstat(top + "/tree"); err != nil || !info.IsDir() {
			t.Fatalf("the destination is no longer a folder: %v", err)
		} else if now := filetree.List(t, top, "tree"); now != outside {
			t.Fatalf("outside the destination, this:\n%sbecame:\n%s", outside, now)
		}
		var packed bytes.Buffer
		pack := copytar.Command{Pack: &copytar.Sources{Patterns: []string{top + "/tree"}}}
		if err := errors.Join(copytar.Run(pack.Args()[1], nil, &packed), unpack("/copy/", packed.Bytes())); err != nil {
			t.Fatal(err)
		}
		list := func(folder string) string { return times.ReplaceAllString(filetree.List(t, top+folder), "$1") }
		if got, want := list("/copy"), list("/tree"); got != want {
			t.Errorf("the copy has:\n%sand the tree:\n%s", got, want)
		}
	})
}
