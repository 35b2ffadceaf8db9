package vm

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/boxroot"
)

// writableArgument follows EnterArgument if descriptor 3 is the upper layer of a writable root.
const writableArgument = "writable"

// Enter finishes a box from inside, before the guest serves. It returns the upper layer of the root if that is writable.
func Enter(args []string) (changes *os.Root, err error) {
	if os.Getpid() != 1 {
		return nil, errors.New("must be process 1 of a box; workers start it by themselves")
	} else if err := boxroot.Mount("proc", "/proc", "proc", boxroot.Restricted|unix.MS_NOEXEC, ""); err != nil {
		return nil, err
	}
	// Root needs no capability to write these, and some have the kernel start a program outside the box.
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi"} {
		if err := boxroot.Bind(path, path, unix.MS_RDONLY|boxroot.Restricted); err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
	// The guest keeps more than root gets, and the kernel lets no process inspect one that has more.
	if err := boxroot.BoundCapabilities(unix.CAP_NET_RAW); err != nil {
		return nil, err
	}
	if !slices.Contains(args, writableArgument) {
		return nil, nil
	}
	return os.OpenRoot("/proc/self/fd/3")
}
