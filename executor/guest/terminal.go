package guest

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
)

// openTerminal gives the program a pseudo-terminal for all three streams. The guest writes to it and reads from it
// through a descriptor each.
func (s *streams) openTerminal(user account) (err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	s.guestEnds[1] = master
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err := cmp.Or(err, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0), setWindow(master, s.program.Terminal)); err != nil {
		return err
	}
	for i := range s.programEnds {
		if s.programEnds[i], err = unix.Open(fmt.Sprint("/dev/pts/", number), flags, 0); err != nil {
			return err
		}
	}
	_ = unix.Fchown(s.programEnds[0], user.id, user.id) // Only programs that open it by name need this.
	s.guestEnds[0], err = unix.FcntlInt(uintptr(master), unix.F_DUPFD_CLOEXEC, 0)
	return err
}

func setWindow(terminal int, window wire.Window) error {
	return unix.IoctlSetWinsize(terminal, unix.TIOCSWINSZ, &unix.Winsize{Row: window.Rows, Col: window.Columns})
}

// resize does nothing for a program that has no terminal.
func (s *streams) resize(window wire.Window) {
	if raw, err := s.files[1].SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = setWindow(int(fd), window) })
	}
}

// drainTerminal forwards what a program wrote before its end. Unlike a pipe, a terminal does not tell how much that
// is, so this reads until none is left, or more than a terminal holds.
func (s *streams) drainTerminal(terminal *os.File, buffer []byte) {
	raw, err := terminal.SyscallConn()
	for left := 256 << 10; err == nil && left > 0; {
		n := 0
		err = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buffer) })
		if left -= n; n <= 0 || !s.forward(wire.KindStdout, buffer[:n]) {
			return
		}
	}
}
