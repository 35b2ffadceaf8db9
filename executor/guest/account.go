package guest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandtrail/sandtrail/executor/internal/boxfs"
	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/userid"
)

const (
	defaultUser = "sandbox"
	// sudoerID stays the same over pauses, since files of the root can name it. It is above the ids that useradd gives out.
	sudoerID = 61000
)

// account is the user, and the group of the same number, that jobs run as.
type account struct {
	id int
	// shared says that the box has only one user, which the guest is too.
	shared bool
	// sudoer says that the user may become root.
	sudoer bool
	// env is the image's variables and the account's.
	env []string
	// aliases are the further paths of /sandbox.
	aliases []string
	// imageUser, if set, says that the user is one that the image has. Programs then get that user's groups too.
	imageUser string
}

// openImageAccount has jobs run as one of the image's users. If there is no such user, each program reports that.
func openImageAccount(name string) account {
	signal.Notify(make(chan os.Signal, 1)) // The job may signal the guest.
	_ = os.Unsetenv(wire.AccountVariable)
	found, _ := userid.Lookup(name)
	return account{id: found.User, sudoer: true, imageUser: name, env: append([]string{"LANG=C.UTF-8", "SHELL=/bin/bash"}, os.Environ()...)}
}

// identity returns whom a program runs as, and the variables that name that user unless the account's do.
func (a account) identity(asked string) (who userid.Account, env []string, err error) {
	if a.imageUser == "" {
		return userid.Account{User: a.id, Group: a.id}, nil, nil
	}
	who, err = userid.Lookup(cmp.Or(asked, a.imageUser))
	return who, []string{"HOME=" + who.Home, "USER=" + who.Name, "LOGNAME=" + who.Name}, err
}

// openAccount gives the box a user of its own, since the kernel counts some quotas, processes among
// them, for each user across all boxes. A random one needs no agreement between a host's workers.
func openAccount(sudoer bool) (account, error) {
	if name := os.Getenv(wire.AccountVariable); sudoer && name != "" {
		return openImageAccount(name), nil
	}
	a := account{id: userid.Random(), shared: os.Getuid() != 0, sudoer: sudoer}
	if sudoer {
		a.id = sudoerID
	}
	if a.shared || sudoer {
		signal.Notify(make(chan os.Signal, 1)) // The job may signal the guest.
	}
	userName, home := defaultUser, wire.Sandbox
	if own := os.Getenv(wire.UserVariable); own != "" {
		a.aliases = wire.Aliases(own)
		userName, home = own, a.aliases[0]
		_ = os.Unsetenv(wire.UserVariable)
	}
	a.env = append(os.Environ(), "HOME="+home, "USER="+userName, "LOGNAME="+userName, "SHELL=/bin/bash")
	if os.Getenv("LANG") == "" {
		a.env = append(a.env, "LANG=C.UTF-8")
	}
	if a.shared {
		// The job must not read the guest's memory or its stream to the worker.
		a.id = os.Getuid()
		return a, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	}
	err := errors.Join(
		setEntry("/etc/passwd", userName, fmt.Sprintf("x:%d:%d::%s:/bin/bash", a.id, a.id, home)),
		setEntry("/etc/group", userName, fmt.Sprintf("x:%d:", a.id)),
	)
	if err != nil {
		return a, fmt.Errorf("add the job's user: %w", err)
	}
	return a, nil
}

// setEntry adds a user or a group, in place of any that the image has under that name.
func setEntry(path, name, fields string) error {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	lines := slices.DeleteFunc(strings.Split(string(content), "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, name+":") })
	return os.WriteFile(path, []byte(strings.Join(append(lines, name+":"+fields, ""), "\n")), 0o644)
}

// environment returns the account's variables, overridden by extra. If first is given, it leads PATH.
func (a account) environment(extra []string, first string) []string {
	all := make([]string, 0, len(a.env)+len(extra))
	position := make(map[string]int, cap(all))
	for _, entries := range [][]string{a.env, extra} {
		for _, entry := range entries {
			name, _, _ := strings.Cut(entry, "=")
			if at, seen := position[name]; seen {
				all[at] = entry
			} else {
				position[name] = len(all)
				all = append(all, entry)
			}
		}
	}
	if at, set := position["PATH"]; set && first != "" {
		all[at] = "PATH=" + first + ":" + all[at][len("PATH="):]
	}
	return all
}

// pipe makes a pipe that belongs to the job's user, who could otherwise not open /dev/stdout.
func (a account) pipe() (ends [2]int, err error) {
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return ends, err
	} else if a.imageUser != "" { // The program may run as any user.
		_, _ = rawCall(unix.SYS_FCHMOD, ends[0], 0o666, 0)
	}
	if _, err := rawCall(unix.SYS_FCHOWN, ends[0], a.id, a.id); err == nil {
		return ends, nil
	}
	// gVisor cannot change a pipe's owner, so this thread becomes the user for a moment.
	_, _ = unix.Close(ends[0]), unix.Close(ends[1])
	boxfs.AsUser(a.id, func() { err = unix.Pipe2(ends[:], unix.O_CLOEXEC) })
	return ends, err
}
