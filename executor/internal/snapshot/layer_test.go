package snapshot

import (
	"archive/tar"
	"os"
	"path"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/dev/seeded"
)

func TestMain(m *testing.M) { os.Exit(seeded.Run(m)) }

// Root in a box may have tampered with the guest, and the engine unpacks the layer on the host.
func TestALayerNeverLeadsThroughALink(t *testing.T) {
	entry := rapid.Custom(func(t *rapid.T) wire.Entry {
		return wire.Entry{
			Path: rapid.SampledFrom([]string{"/a", "/b", "/a/b", "/a/b/c", "/a/../x", "/a/.wh.b", "//a"}).Draw(t, "path"), Link: "/etc",
			Mode: rapid.SampledFrom([]uint32{wire.TypeFile, wire.TypeFolder, wire.TypeLink, wire.TypeRemoved}).Draw(t, "type"),
			Size: rapid.Int64Range(-1, 8).Draw(t, "size"), Shared: rapid.Bool().Draw(t, "shared"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		var accepted []wire.Entry
		for _, e := range rapid.SliceOfN(entry, 20, 40).Draw(t, "entries") {
			if _, err := layerHeaders(append(accepted, e), 10); err == nil {
				accepted = append(accepted, e)
			}
		}
		headers, _ := layerHeaders(accepted, 10)
		kinds, size := map[string]byte{".": tar.TypeDir}, int64(0)
		for _, h := range headers {
			if size += h.Size; kinds[path.Dir(h.Name)] != tar.TypeDir || kinds[h.Name] != 0 || path.Clean(h.Name) != h.Name || size > 10 ||
				h.Typeflag == tar.TypeLink && kinds[h.Linkname] != tar.TypeReg {
				t.Fatalf("the layer has %+v", h)
			}
			kinds[h.Name] = h.Typeflag
		}
	})
}
