package bubblewrap

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
)

func (b *Backend) treePath(id string) (string, error) {
	dir, err := b.trees.Path()
	return filepath.Join(dir, id), err
}

// AddTree implements executor.Backend.
func (b *Backend) AddTree(_ context.Context, id, _ string, archive io.Reader) error {
	dir, err := b.treePath(id)
	if err == nil {
		err = errors.Join(os.Mkdir(dir, 0o700), os.Chmod(dir, 0o755))
	}
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for in := tar.NewReader(archive); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := unpack(root, header, in); err != nil {
			return err
		}
	}
}

func unpack(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, header.Name)
	case tar.TypeDir:
		return errors.Join(root.Mkdir(header.Name, 0o700), root.Chmod(header.Name, 0o755))
	}
	file, err := root.Create(header.Name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	// Python uses a compiled file only while its source has the time that it had.
	return errors.Join(err, file.Chmod(header.FileInfo().Mode()), file.Close(), root.Chtimes(header.Name, header.ModTime, header.ModTime))
}

// RemoveTree implements executor.Backend.
func (b *Backend) RemoveTree(_ context.Context, id string) error {
	dir, err := b.treePath(id)
	if err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// Sweep removes the trees of the fleet's workers that alive does not return. A box ends with its worker.
func (b *Backend) Sweep(ctx context.Context, alive func(context.Context) ([]string, error)) error {
	return b.trees.Sweep(ctx, alive)
}

// Close removes this backend's trees.
func (b *Backend) Close(context.Context) error { return b.trees.Remove() }
