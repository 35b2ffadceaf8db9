package microvm

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/executor"
)

// diskPinSuffix follows an image's digest in the name of its disk's pin.
const diskPinSuffix = ".disk.json"

// conversionTimeout bounds the making of an image's disk.
const conversionTimeout = 30 * time.Minute

// imageDisk has an image's files. env has its variables.
type imageDisk struct {
	*pinnedFile
	env []string
}

// diskOf returns a function that writes a read-only file system with the files of a tar archive.
func (s *Store) diskOf(ctx context.Context, vmmImage string, archive io.Reader) func(*os.File) error {
	return s.outputOf(ctx, vmmImage, archive, "mkfs.erofs", "--quiet", "--tar=f", "--sort=none", "-Enoinline_data", outputPath)
}

func (s *Store) readDisk(digest string) (imageDisk, error) {
	pin, err := readPin[diskPin](s, digest+diskPinSuffix)
	return imageDisk{s.file("an image's disk", pin.Disk), pin.Env}, err
}

// disk returns an image's disk, which it makes if there is none. That goes on if ctx ends, so that a later call succeeds.
func (s *Store) disk(ctx context.Context, vmmImage, digest string) (imageDisk, error) {
	if found, err := s.readDisk(digest); !errors.Is(err, fs.ErrNotExist) {
		return found, err
	}
	converting, cancel := context.WithTimeout(context.WithoutCancel(ctx), conversionTimeout)
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- s.convert(converting, vmmImage, digest)
	}()
	select {
	case <-ctx.Done():
		return imageDisk{}, errors.New("the image's disk is still being made")
	case err := <-done:
		if err != nil {
			return imageDisk{}, err
		}
		return s.readDisk(digest)
	}
}

func (s *Store) convert(ctx context.Context, vmmImage, digest string) error {
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := s.readDisk(digest); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.engine.Export(ctx, digest, func(env []string, archive io.Reader) error {
		disk, err := writePinned(s.dir, "the image's disk", "", s.diskOf(ctx, vmmImage, archive))
		if err != nil {
			return err
		}
		return writePin(s, digest+diskPinSuffix, diskPin{disk.sha256, env})
	})
}

// Prune removes the disks of images that the engine no longer has.
func (s *Store) Prune(ctx context.Context) error {
	if _, err := os.Stat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.removeDisks(func(digest string, _ *pinnedFile) bool {
		_, err := s.engine.Resolve(ctx, digest)
		return errors.Is(err, executor.ErrNoImage)
	})
}

// removeDisks removes the disks that are unwanted, and the files that an interrupted process left.
func (s *Store) removeDisks(unwanted func(digest string, disk *pinnedFile) bool) error {
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		path := filepath.Join(s.dir, entry.Name())
		digest, isPin := strings.CutSuffix(entry.Name(), diskPinSuffix)
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			err = errors.Join(err, os.Remove(path))
		} else if !isPin {
			continue
		} else if disk, unreadable := s.readDisk(digest); unreadable != nil {
			err = errors.Join(err, os.Remove(path))
		} else if unwanted(digest, disk.pinnedFile) {
			err = errors.Join(err, os.Remove(path))
			_ = os.Remove(disk.path) // Its absence may be the fault.
		}
	}
	return err
}
