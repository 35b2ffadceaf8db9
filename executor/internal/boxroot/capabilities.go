package boxroot

import (
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rootCapabilities serve to install packages and to run servers.
var rootCapabilities = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
	unix.CAP_SETPCAP, unix.CAP_SETFCAP, unix.CAP_NET_BIND_SERVICE, unix.CAP_AUDIT_WRITE,
}

// BoundCapabilities keeps every program that this process starts to rootCapabilities and further.
func BoundCapabilities(further ...uintptr) error {
	for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
		if slices.Contains(rootCapabilities, capability) || slices.Contains(further, capability) {
			continue
		} else if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 && errno != unix.EINVAL {
			return fmt.Errorf("drop capability %d: %w", capability, errno)
		}
	}
	return nil
}

// DropCapabilities leaves this process itself only rootCapabilities, and keeps other processes of root's from inspecting it.
func DropCapabilities() error {
	header, sets := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, new([2]unix.CapUserData)
	for _, capability := range rootCapabilities {
		sets[0].Permitted |= 1 << capability
	}
	sets[0].Effective = sets[0].Permitted
	var pinner runtime.Pinner
	defer pinner.Unpin()
	pinner.Pin(header)
	pinner.Pin(sets)
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0); errno != 0 {
		return fmt.Errorf("drop capabilities: %w", errno)
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}
