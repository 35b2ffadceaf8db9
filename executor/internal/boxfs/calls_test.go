package boxfs_test

import (
	"bytes"
	"io"
	"os"
	"path"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/executor/internal/boxfs"
	"github.com/sandtrail/sandtrail/internal/dev/filetree"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// unpacked returns the files of a box that has been sent an archive, and the folder that holds them.
func unpacked(t *testing.T, script string) (files *boxfs.FS, top string) {
	const sameOwner = -1
	top = filetree.Top(t, "sandbox", "tmp")
	files, err := boxfs.Open(top+"/sandbox", top+"/tmp", sameOwner)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = files.Sandbox.Close(), files.Temporary.Close() })
	call(t, files, wscall.Request{Op: wscall.Unpack, Path: "."}, filetree.Archive(script, top))
	return files, top
}

// call returns the reply, and what follows it.
func call(t *testing.T, files *boxfs.FS, r wscall.Request, upload []byte) (wscall.Reply, string) {
	var answer bytes.Buffer
	if err := files.Serve(r, struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(upload), &answer}); err != nil {
		t.Fatalf("%s: %v", r.Op, err)
	}
	reply, err := wscall.Receive[wscall.Reply](&answer)
	if err != nil {
		t.Fatalf("%s: %v", r.Op, err)
	}
	return reply, answer.String()
}

// FuzzCalls unpacks any archive, and makes each call on any path. Whatever links it has, nothing outside the box's two
// folders may be read or changed.
func FuzzCalls(f *testing.F) {
	for _, script := range append(filetree.Seeds, "l a 777 /tmp\nl b 777 a/../outside", "l a 777 b\nl b 777 a") {
		f.Add(script, "a", "b/c")
	}
	f.Fuzz(func(t *testing.T, script, name, to string) {
		if len(script+name+to) > 2000 {
			return
		}
		files, top := unpacked(t, script)
		const secret = "what no call may read"
		if err := os.WriteFile(top+"/outside", []byte(secret), 0o600); err != nil {
			t.Fatal(err)
		}
		outside := filetree.List(t, top, "sandbox", "tmp")
		for _, op := range []wscall.Op{wscall.Stat, wscall.List, wscall.Find, wscall.Read, wscall.Pack, wscall.Write, wscall.MakeFolder, wscall.Unpack, wscall.Move, wscall.Remove} {
			r := wscall.Request{Op: op, Path: path.Clean(name), To: path.Clean(to), Limit: 2, Recursive: true}
			if _, content := call(t, files, r, filetree.Archive(script, top)); strings.Contains(content, secret) && !strings.Contains(script, secret) {
				t.Errorf("%s has read a file outside", op)
			}
			if now := filetree.List(t, top, "sandbox", "tmp"); now != outside {
				t.Fatalf("after %s, this:\n%sbecame:\n%s", op, outside, now)
			}
		}
	})
}

func TestAFailureNamesItsKindAndItsPlace(t *testing.T) {
	files, top := unpacked(t, "f file 644\nf folder/inner/file 644")
	for want, c := range map[wscall.Error]struct {
		wscall.Request
		script string
	}{
		{Code: wscall.IsFolder, Message: "folder is a folder, not a file"}:                                 {Request: wscall.Request{Op: wscall.Read, Path: "folder"}},
		{Code: wscall.BadPath, Message: "folder is a folder, not a file"}:                                  {Request: wscall.Request{Op: wscall.Write, Path: "folder"}},
		{Code: wscall.NoFile, Message: "file/a: a file is where a folder should be"}:                       {Request: wscall.Request{Op: wscall.Stat, Path: "file/a"}},
		{Code: wscall.BadPath, Message: "file/a: a file is where a folder should be"}:                      {Request: wscall.Request{Op: wscall.Write, Path: "file/a"}},
		{Code: wscall.BadPath, Message: "file: a file is where a folder should be"}:                        {Request: wscall.Request{Op: wscall.MakeFolder, Path: "file"}},
		{Code: wscall.BadPath, Message: "folder is a folder that exists already; give the whole new path"}: {Request: wscall.Request{Op: wscall.Move, Path: "file", To: "folder"}},
		{Code: wscall.Failed, Message: "folder/inner: the folder is not empty"}:                            {wscall.Request{Op: wscall.Unpack, Path: "folder"}, "f inner 644"},
	} {
		if reply, _ := call(t, files, c.Request, filetree.Archive(c.script, top)); reply.Error == nil || *reply.Error != want {
			t.Errorf("%s: got %#v, want %#v", c.Op, reply.Error, want)
		}
	}
}
