package vm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/pflag"

	"github.com/sandtrail/sandtrail/internal/lib/userid"
)

// SudoName is the name under which the guest program calls Sudo.
const SudoName = "sudo"

// Sudo runs a command as another user, with the usual options of sudo. It asks for no password, and keeps the caller's
// variables. The real one would have to be in every image.
func Sudo(args []string) error {
	flags := pflag.NewFlagSet(SudoName, pflag.ContinueOnError)
	flags.SetInterspersed(false)
	userName := flags.StringP("user", "u", "root", "run as this user, by name or as #ID")
	groupName := flags.StringP("group", "g", "", "run with this primary group")
	login := flags.BoolP("login", "i", false, "run in a login shell, in the user's home")
	shell := flags.BoolP("shell", "s", false, "run in a shell")
	dir := flags.StringP("chdir", "D", "", "run in this folder")
	list := flags.BoolP("list", "l", false, "say what may be run, which is everything")
	version := flags.BoolP("version", "V", false, "say which sudo this is")
	validate := flags.BoolP("validate", "v", false, "run nothing, and succeed")
	reset := flags.BoolP("reset-timestamp", "k", false, "accepted, and not needed")
	for short, name := range map[string]string{"n": "non-interactive", "H": "set-home", "S": "stdin"} {
		flags.BoolP(name, short, false, "accepted, and not needed")
	}
	flags.StringP("preserve-env", "E", "", "accepted, and not needed")
	flags.Lookup("preserve-env").NoOptDefVal = "all"
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp), *validate, *reset && len(args) == 1:
		return nil
	case err != nil:
		return fmt.Errorf("%w; `sudo --help` lists those that Sandtrail's sudo takes", err)
	case *list || *version:
		fmt.Println("This is Sandtrail's sudo. You may run any command as any user:\n    (ALL : ALL) NOPASSWD: ALL")
		return nil
	}
	home, err := become(*userName, *groupName)
	if err == nil && *dir != "" {
		err = os.Chdir(*dir)
	}
	if err != nil {
		return err
	}

	argv := flags.Args()
	for ; len(argv) > 0 && strings.Index(argv[0], "=") > 0; argv = argv[1:] {
		name, value, _ := strings.Cut(argv[0], "=")
		_ = os.Setenv(name, value) // An argument has no NUL.
	}
	if *login || *shell {
		if len(argv) > 0 {
			argv = []string{"-c", shellquote.Join(argv...)}
		}
		if *login {
			_, argv = os.Chdir(cmp.Or(*dir, home)), slices.Insert(argv, 0, "-l") // Many users have no home.
		}
		argv = slices.Insert(argv, 0, cmp.Or(os.Getenv("SHELL"), "/bin/sh"))
	}
	if len(argv) == 0 {
		return errors.New("name a command, or give -i or -s for a shell")
	}
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return fmt.Errorf("%s: command not found", argv[0])
	}
	return fmt.Errorf("%s: %w", argv[0], syscall.Exec(program, argv, os.Environ()))
}

// become changes the process's ids, and the variables that name its user. It returns that user's home.
func become(userName, groupName string) (home string, err error) {
	given := strings.TrimPrefix(userName, "#")
	if groupName != "" {
		given += ":" + groupName
	}
	target, err := userid.Lookup(given)
	if err != nil {
		return "", err
	}
	for name, value := range map[string]string{
		"SUDO_USER": os.Getenv("USER"), "SUDO_UID": strconv.Itoa(os.Getuid()), "SUDO_GID": strconv.Itoa(os.Getgid()),
		"USER": target.Name, "LOGNAME": target.Name, "HOME": target.Home,
	} {
		_ = os.Setenv(name, value) // No value has a NUL.
	}
	for _, step := range []func() error{
		func() error { return syscall.Setgroups(append(target.Groups, target.Group)) },
		func() error { return syscall.Setresgid(target.Group, target.Group, target.Group) },
		func() error { return syscall.Setresuid(target.User, target.User, target.User) },
	} {
		if err := step(); err != nil {
			return "", fmt.Errorf("become %s: %w", target.Name, err)
		}
	}
	return target.Home, nil
}
