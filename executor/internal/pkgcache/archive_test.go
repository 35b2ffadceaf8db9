package pkgcache

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"path"
	"testing"
)

// FuzzArchive has an installer leave any archive. Nothing in the copy may lie outside it, or beneath a link.
func FuzzArchive(f *testing.F) {
	for _, headers := range [][]tar.Header{
		{{Name: "./a-1.0.dist-info/", Typeflag: tar.TypeDir}, {Name: "./a-1.0.dist-info/x", Mode: 0o6777, Uid: 7}, {Name: "d", Typeflag: tar.TypeChar}},
		{{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/etc"}, {Name: "link/passwd"}},
		{{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/etc/passwd"}, {Name: "link"}},
		{{Name: "../up"}}, {{Name: "/root"}}, {{Name: "hard", Typeflag: tar.TypeLink, Linkname: "/etc/shadow"}},
	} {
		var archive bytes.Buffer
		out := tar.NewWriter(&archive)
		for _, header := range headers {
			_ = out.WriteHeader(&header)
		}
		_ = out.Close()
		f.Add(archive.Bytes())
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		var clean bytes.Buffer
		_, _ = CleanArchive(&clean, bytes.NewReader(archive), 1<<20)
		kinds, in := map[string]byte{".": tar.TypeDir}, tar.NewReader(&clean)
		for h, err := in.Next(); err == nil; h, err = in.Next() {
			plain := h.Typeflag == tar.TypeDir || h.Typeflag == tar.TypeReg || h.Typeflag == tar.TypeSymlink
			if !plain || !fs.ValidPath(h.Name) || kinds[h.Name] != 0 || kinds[path.Dir(h.Name)] != tar.TypeDir || h.Mode&^0o755 != 0 || h.Uid != 0 {
				t.Errorf("copied %+v", h)
			}
			kinds[h.Name] = h.Typeflag
		}
	})
}
