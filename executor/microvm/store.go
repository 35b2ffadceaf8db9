package microvm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/executor/docker"
	"github.com/sandtrail/sandtrail/job"
)

const (
	// Image has QEMU, and the kernel and the initramfs in /boot.
	Image = "sandtrail/microvm"

	rebuildHint = "run `worker images build microvm`"
	bootPins    = "boot.json"
)

// Store is a host's folder of kernels, initramfs files and disks, each named by its SHA-256, and of the pins that say
// which to use. Several processes may share it.
type Store struct {
	dir    string
	engine *docker.Backend

	mu sync.Mutex
	// files has each one that was asked for by its hash, so that it is hashed only once.
	files map[string]*pinnedFile
}

// NewStore makes nothing until it is used.
func NewStore(dir string, engine *docker.Backend) *Store {
	return &Store{dir: dir, engine: engine, files: map[string]*pinnedFile{}}
}

// bootPin and diskPin are stored as JSON.
type (
	bootPin struct {
		VMMImage  string `json:"vmm_image"`
		Kernel    string `json:"kernel_sha256"`
		Initramfs string `json:"initramfs_sha256"`
	}
	diskPin struct {
		Disk string   `json:"disk_sha256"`
		Env  []string `json:"env"`
	}
)

func readPin[P bootPin | diskPin](s *Store, name string) (pin P, err error) {
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	if err != nil {
		return pin, err
	} else if err := json.Unmarshal(text, &pin); err != nil {
		return pin, fmt.Errorf("read %s: %w; %s", filepath.Join(s.dir, name), err, rebuildHint)
	}
	return pin, nil
}

func writePin[P bootPin | diskPin](s *Store, name string, pin P) error {
	text, err := json.Marshal(pin)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(s.dir, name), text, 0o600)
}

func (s *Store) file(what, sha256 string) *pinnedFile {
	s.mu.Lock()
	defer s.mu.Unlock()
	if path := filepath.Join(s.dir, sha256); s.files[sha256] == nil {
		s.files[sha256] = &pinnedFile{path: path, sha256: sha256, what: what + ", " + path + ","}
	}
	return s.files[sha256]
}

// lock waits until no other process changes the Store.
func (s *Store) lock() (unlock func(), err error) {
	if err := errors.Join(os.MkdirAll(s.dir, 0o700), os.Chmod(s.dir, 0o700)); err != nil {
		return nil, err
	}
	dir, err := os.Open(s.dir)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX)
	}
	return func() { _ = dir.Close() }, err
}

type bootFiles struct {
	vmmImage          string
	kernel, initramfs *pinnedFile
}

func (s *Store) bootFiles() (bootFiles, error) {
	pin, err := readPin[bootPin](s, bootPins)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s has no kernel for microVMs; %s", s.dir, rebuildHint)
	}
	return bootFiles{pin.VMMImage, s.file("the kernel", pin.Kernel), s.file("the initramfs", pin.Initramfs)}, err
}

// Install pins the kernel and the initramfs of the engine's Image, and makes the disks of some images. It replaces
// whatever in the Store no longer has its hash, and returns the kernel's.
func (s *Store) Install(ctx context.Context, images []string) (kernelSHA256 string, err error) {
	vmmImage, err := s.engine.Resolve(ctx, Image)
	if err != nil {
		return "", fmt.Errorf("find %s: %w", Image, err)
	} else if err := cmp.Or(s.installBootFiles(ctx, vmmImage), s.removeDisks(func(_ string, disk *pinnedFile) bool { return disk.check() != nil })); err != nil {
		return "", err
	}
	for _, name := range images {
		digest, err := s.engine.Resolve(ctx, name)
		if err == nil {
			_, err = s.disk(ctx, vmmImage, digest)
		}
		if err != nil && !errors.Is(err, executor.ErrNoImage) {
			return "", err
		}
	}
	boot, err := s.bootFiles()
	return boot.kernel.sha256, err
}

func (s *Store) installBootFiles(ctx context.Context, vmmImage string) error {
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if old, err := s.bootFiles(); err == nil && old.vmmImage == vmmImage && old.kernel.check() == nil && old.initramfs.check() == nil {
		return nil
	}
	pin := bootPin{VMMImage: vmmImage}
	for name, sum := range map[string]*string{"kernel": &pin.Kernel, "initramfs": &pin.Initramfs} {
		file, err := writePinned(s.dir, "the "+name, "", s.outputOf(ctx, vmmImage, strings.NewReader(""), "cp", "/boot/"+name, outputPath))
		if err != nil {
			return err
		}
		*sum = file.sha256
	}
	return writePin(s, bootPins, pin)
}

// outputPath is where a program of the VMM's image writes its file.
const outputPath = "/output"

// outputOf returns a function that has a program of the VMM's image write a file. Its input may be hostile.
func (s *Store) outputOf(ctx context.Context, vmmImage string, input io.Reader, argv ...string) func(*os.File) error {
	return func(out *os.File) error {
		return s.engine.Run(ctx, docker.Confined{
			Image: vmmImage, Argv: argv, Files: []executor.Mount{{Source: out.Name(), Target: outputPath, Writable: true}}, Memory: 2 * job.GiB, Threads: 16,
		}, input)
	}
}
