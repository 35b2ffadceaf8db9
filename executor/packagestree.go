package executor

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
)

const (
	mostTreeEntries = 250000
	mostPackages    = 10000
	mostManifest    = 1 << 20
)

var (
	errBadTree = errors.New("what was installed is not a usable folder")

	pythonPackage = regexp.MustCompile(`^([\w.]{1,200})-([\w.+!]{1,100})\.dist-info$`)
	npmManifest   = regexp.MustCompile(`(^|/node_modules/)(@[^/]+/)?[^/.@][^/]*/package\.json$`)
	plainWord     = regexp.MustCompile(`^[[:graph:]]{1,214}$`)
)

// cleanTree copies a tar archive from a box, and returns the packages in it. The copy has only folders,
// files and symbolic links, all root's and readable by all, and nothing beneath a link; so it is safe to unpack.
func cleanTree(to io.Writer, from io.Reader, room int64) ([]Package, error) {
	in, out := tar.NewReader(from), tar.NewWriter(to)
	kinds, found := map[string]byte{".": tar.TypeDir}, map[Package]bool{}
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", errBadTree, err)
		}
		name := path.Clean(header.Name)
		clean := &tar.Header{Name: name, Typeflag: header.Typeflag, Mode: 0o755, ModTime: header.ModTime, Format: tar.FormatPAX}
		switch _, repeated := kinds[name]; {
		case name == ".":
			continue
		case repeated || !fs.ValidPath(name) || len(name) > 4096 || kinds[path.Dir(name)] != tar.TypeDir:
			return nil, fmt.Errorf("%w: %.200q is out of place", errBadTree, name)
		case len(kinds) > mostTreeEntries || len(found) > mostPackages:
			return nil, fmt.Errorf("%w: it has more than %d files or %d packages", errBadTree, mostTreeEntries, mostPackages)
		case header.Size > room: // A sparse file is larger than its share of the archive.
			return nil, fmt.Errorf("%w: it is larger than the box that held it", errBadTree)
		case header.Typeflag == tar.TypeSymlink:
			clean.Linkname = header.Linkname
		case header.Typeflag == tar.TypeReg:
			if clean.Size, room = header.Size, room-header.Size; header.Mode&0o100 == 0 {
				clean.Mode = 0o644
			}
		case header.Typeflag != tar.TypeDir:
			continue
		}
		kinds[name] = header.Typeflag

		content := io.Reader(in)
		if parts := pythonPackage.FindStringSubmatch(name); parts != nil {
			found[Package{parts[1], parts[2]}] = true
		} else if clean.Size <= mostManifest && npmManifest.MatchString(name) {
			var one Package
			manifest, _ := io.ReadAll(in) // The copy below meets any error again.
			if json.Unmarshal(manifest, &one) == nil && plainWord.MatchString(one.Name) && plainWord.MatchString(one.Version) {
				found[one] = true
			}
			content = io.MultiReader(bytes.NewReader(manifest), in)
		}
		if err := out.WriteHeader(clean); err != nil {
			return nil, err
		}
		if _, err := io.Copy(out, content); err != nil {
			return nil, err
		}
	}
	_, err := io.Copy(io.Discard, from)
	return slices.SortedFunc(maps.Keys(found), func(a, b Package) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version))
	}), cmp.Or(err, out.Close())
}
