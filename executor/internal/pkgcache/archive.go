package pkgcache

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
	maxEntries       = 250000
	maxPackages      = 10000
	maxManifestBytes = 1 << 20
)

// Package is one that was installed.
type Package struct{ Name, Version string }

var (
	// ErrBadArchive says that CleanArchive refused what an installer left.
	ErrBadArchive = errors.New("what was installed is not a usable folder")

	pythonPackage = regexp.MustCompile(`^([\w.]{1,200})-([\w.+!]{1,100})\.dist-info$`)
	npmManifest   = regexp.MustCompile(`(^|/node_modules/)(@[^/]+/)?[^/.@][^/]*/package\.json$`)
	plainWord     = regexp.MustCompile(`^[[:graph:]]{1,214}$`)
)

// CleanArchive copies a tar archive from a box, and returns the packages in it. The copy has only folders,
// files and symbolic links, all root's and readable by all, and nothing beneath a link; so it is safe to unpack.
func CleanArchive(to io.Writer, from io.Reader, maxBytes int64) ([]Package, error) {
	in, out := tar.NewReader(from), tar.NewWriter(to)
	kinds, found := map[string]byte{".": tar.TypeDir}, map[Package]bool{}
	for {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrBadArchive, err)
		}
		name := path.Clean(header.Name)
		clean := &tar.Header{Name: name, Typeflag: header.Typeflag, Mode: 0o755, ModTime: header.ModTime, Format: tar.FormatPAX}
		switch _, repeated := kinds[name]; {
		case name == ".":
			continue
		case repeated || !fs.ValidPath(name) || len(name) > 4096 || kinds[path.Dir(name)] != tar.TypeDir:
			return nil, fmt.Errorf("%w: %.200q is out of place", ErrBadArchive, name)
		case len(kinds) > maxEntries || len(found) > maxPackages:
			return nil, fmt.Errorf("%w: it has more than %d files or %d packages", ErrBadArchive, maxEntries, maxPackages)
		case header.Size > maxBytes: // A sparse file is larger than its share of the archive.
			return nil, fmt.Errorf("%w: it is larger than the box that held it", ErrBadArchive)
		case header.Typeflag == tar.TypeSymlink:
			clean.Linkname = header.Linkname
		case header.Typeflag == tar.TypeReg:
			if clean.Size, maxBytes = header.Size, maxBytes-header.Size; header.Mode&0o100 == 0 {
				clean.Mode = 0o644
			}
		case header.Typeflag != tar.TypeDir:
			continue
		}
		kinds[name] = header.Typeflag

		content := io.Reader(in)
		if parts := pythonPackage.FindStringSubmatch(name); parts != nil {
			found[Package{parts[1], parts[2]}] = true
		} else if clean.Size <= maxManifestBytes && npmManifest.MatchString(name) {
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
