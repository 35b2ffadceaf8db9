package microvm

import (
	"cmp"
	"io"
	"os"
	"strings"

	"github.com/cavaliergopher/cpio"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// addGuest makes this backend's initramfs: the Store's, and after it a second archive with this build's guest.
func (b *Backend) addGuest() (*pinnedFile, error) {
	dir, err := b.own.Path()
	if err != nil {
		return nil, err
	}
	guest, err := os.ReadFile(b.options.Guest)
	if err != nil {
		return nil, err
	}
	return writePinned(dir, "the initramfs with the guest", "initramfs", func(out *os.File) error {
		base, err := os.Open(b.boot.initramfs.path)
		if err != nil {
			return err
		}
		defer base.Close()
		// Checking comes second, so that it covers what was copied.
		_, err = io.Copy(out, base)
		err = cmp.Or(err, b.boot.initramfs.check())
		archive := cpio.NewWriter(out)
		add := func(path string, mode cpio.FileMode, content []byte) {
			err = cmp.Or(err, archive.WriteHeader(&cpio.Header{Name: strings.TrimPrefix(path, "/"), Mode: mode, Size: int64(len(content))}))
			_, writeErr := archive.Write(content)
			err = cmp.Or(err, writeErr)
		}
		add(wire.GuestDir, cpio.TypeDir|0o755, nil)
		add(wire.GuestProgram, cpio.TypeReg|0o555, guest)
		add(wire.CertificatesFile, cpio.TypeReg|0o444, b.options.Certificates)
		add("/proc", cpio.TypeDir|0o555, nil)
		return cmp.Or(err, archive.Close())
	})
}
