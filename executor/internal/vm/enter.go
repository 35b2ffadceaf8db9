package vm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// writableArgument follows EnterArgument if descriptor 3 is the upper layer of a writable root.
const writableArgument = "writable"

// rootCapabilities are all that root can have in the box. They serve to install packages and to run servers. The guest
// keeps more, and the kernel lets no process inspect one that has more.
var rootCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
	unix.CAP_SETPCAP, unix.CAP_SETFCAP, unix.CAP_NET_BIND_SERVICE, unix.CAP_NET_RAW, unix.CAP_AUDIT_WRITE,
}

// Enter finishes a box from inside, before the guest serves. It returns the upper layer of the root if that is writable.
func Enter(args []string) (changes *os.Root, err error) {
	if os.Getpid() != 1 {
		return nil, errors.New("must be process 1 of a box; workers start it by themselves")
	} else if err := mount("proc", "/proc", "proc", restricted|unix.MS_NOEXEC, ""); err != nil {
		return nil, err
	}
	// Root needs no capability to write these, and some have the kernel start a program outside the box.
	for _, path := range []string{"/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs", "/proc/acpi"} {
		if err := bind(path, path, unix.MS_RDONLY|restricted); err != nil && !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		if slices.Contains(rootCapabilities, capability) {
			continue
		} else if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 && errno != unix.EINVAL {
			return nil, fmt.Errorf("drop capability %d: %w", capability, errno)
		}
	}
	if !slices.Contains(args, writableArgument) {
		return nil, nil
	}
	return os.OpenRoot("/proc/self/fd/3")
}
