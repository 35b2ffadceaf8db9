package tartree_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/filetree"
	"github.com/sandtrail/sandtrail/internal/lib/tartree"
)

func open(t *testing.T, top, name string) *os.Root {
	root, err := os.OpenRoot(filepath.Join(top, name))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = root.Close() })
	return root
}

// FuzzUnpack unpacks any archive, perhaps cut short, over a tree. That must change nothing outside and lose no file, an
// error must name its place, and the result must survive packing.
func FuzzUnpack(f *testing.F) {
	for _, script := range filetree.Seeds {
		f.Add(script, uint16(0))
	}
	f.Add("f kept 644 cut short", uint16(1024+510))
	f.Add("h kept 644 missing", uint16(0))
	f.Fuzz(func(t *testing.T, script string, cut uint16) {
		if len(script) > 2000 {
			return // The paths would be too long to list.
		}
		top := filetree.Top(t, "tree", "copy")
		tree, outside := open(t, top, "tree"), filetree.List(t, top, "tree")
		if err := tree.WriteFile("kept", []byte("old"), 0o644); err != nil {
			t.Fatal(err)
		}
		archive := filetree.Archive(script, top)
		archive = archive[:max(len(archive)-int(cut), 0)]
		// An entry that is a folder replaces a file for good, even if that folder is replaced in turn.
		replaced := false
		err := tartree.Unpacker{Root: tree, Keep: func(header *tar.Header) bool {
			replaced = replaced || header.Typeflag == tar.TypeDir && filepath.Base(header.Name) == "kept"
			return true
		}}.Unpack(bytes.NewReader(archive))
		if _, placed := errors.AsType[*tartree.EntryError](err); err != nil && !placed && !errors.Is(err, tartree.ErrBadArchive) {
			t.Errorf("the error names no entry: %v", err)
		}
		if _, lost := tree.Lstat("kept"); lost != nil && !replaced {
			t.Errorf("a file was lost, after %v", err)
		}
		if now := filetree.List(t, top, "tree"); now != outside {
			t.Fatalf("outside the tree, this:\n%sbecame:\n%s", outside, now)
		}
		var packed bytes.Buffer
		if err := errors.Join(tartree.Pack(&packed, tree, nil), tartree.Unpacker{Root: open(t, top, "copy")}.Unpack(&packed)); err != nil {
			t.Fatal(err)
		}
		if got, want := filetree.List(t, filepath.Join(top, "copy")), filetree.List(t, tree.Name()); got != want || strings.Contains(got, tartree.StagingPrefix) {
			t.Errorf("the copy has:\n%sand the tree:\n%s", got, want)
		}
	})
}

func TestALaterEntryWins(t *testing.T) {
	for script, same := range map[string]string{
		"f a 644 x\nh a 644 a":     "f a 644 x", // GNU tar writes this for a file that it is given twice.
		"d a 700\nd a 755":         "\nd a 755",
		"d a 755\nl a 777 missing": "l a 777 missing",
	} {
		top := filetree.Top(t, "got", "want")
		for name, script := range map[string]string{"got": script, "want": same} {
			if err := (tartree.Unpacker{Root: open(t, top, name)}).Unpack(bytes.NewReader(filetree.Archive(script, top))); err != nil {
				t.Errorf("%q: %v", script, err)
			}
		}
		if got, want := filetree.List(t, top+"/got"), filetree.List(t, top+"/want"); got != want {
			t.Errorf("%q gave:\n%swant:\n%s", script, got, want)
		}
	}
}
