package devstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// The server inherits its data folder as an open file descriptor, so its user needs no access to the folders above it.
const inheritedDir = "/proc/self/fd/3"

// Postgres is a private cluster.
type Postgres struct {
	Dir      string
	Port     int
	Password string
	// Version, if set, is the major version of a new cluster, in place of the newest that is installed.
	Version string
	// Options are further name=value settings of the server.
	Options []string
}

// URL connects as the cluster's superuser.
func (p Postgres) URL(database string) string {
	return fmt.Sprintf("postgres://sandtrail:%s@%s/%s?sslmode=disable", p.Password, Loopback(p.Port), database)
}

// Start makes the cluster if there is none, and runs it. It never erases one.
func (p Postgres) Start(ctx context.Context) (*Process, error) {
	version, err := os.ReadFile(filepath.Join(p.Dir, "PG_VERSION"))
	if errors.Is(err, fs.ErrNotExist) {
		if err = p.create(ctx); err == nil {
			version, err = os.ReadFile(filepath.Join(p.Dir, "PG_VERSION"))
		}
	}
	if err != nil {
		return nil, err
	}
	bin, err := PostgresBin(strings.TrimSpace(string(version)))
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", p.Dir, err)
	}
	args := []string{"-D", inheritedDir, "-p", strconv.Itoa(p.Port), "-h", "127.0.0.1", "-k", ""}
	for _, option := range append([]string{"shared_buffers=256MB", "max_wal_size=2GB", "jit=off"}, p.Options...) {
		args = append(args, "-c", option)
	}
	command, err := runAsDataOwner(exec.Command(filepath.Join(bin, "postgres"), args...), p.Dir) //nolint:noctx // Process.Stop ends it.
	if err != nil {
		return nil, err
	}
	defer command.ExtraFiles[0].Close()
	return launch(ctx, "Postgres", p.Dir+".log", command, syscall.SIGINT, connects(p.URL("postgres")))
}

func connects(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
}

// create runs initdb in a temporary folder and then renames it, so that an interruption leaves no half-made cluster.
func (p Postgres) create(ctx context.Context) error {
	if entries, _ := os.ReadDir(p.Dir); len(entries) > 0 {
		return fmt.Errorf("%s holds files but no Postgres cluster; move it away or choose another folder", p.Dir)
	}
	bin, err := PostgresBin(p.Version)
	if err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(p.Dir), "initdb-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	command, err := runAsDataOwner(exec.CommandContext(ctx, filepath.Join(bin, "initdb"),
		"--pgdata", inheritedDir, "--username", "sandtrail", "--encoding", "UTF8", "--locale", "C", "--auth", "scram-sha-256",
		"--pwfile", "/proc/self/fd/4"), staging)
	if err != nil {
		return err
	}
	defer command.ExtraFiles[0].Close()
	password, err := os.CreateTemp(filepath.Dir(p.Dir), "password-")
	if err != nil {
		return err
	}
	defer password.Close()
	_, err = password.WriteString(p.Password)
	if err := errors.Join(os.Remove(password.Name()), err, password.Chmod(0o444)); err != nil {
		return err
	}
	command.ExtraFiles = append(command.ExtraFiles, password)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("run initdb: %w\n%s", err, output)
	}
	return syscall.Rename(staging, p.Dir) // Unlike os.Rename, this replaces an empty folder.
}

// runAsDataOwner passes dir to a command as inheritedDir. Postgres refuses to run as root, so under root the command
// runs as an unprivileged user, who is given dir.
func runAsDataOwner(command *exec.Cmd, dir string) (*exec.Cmd, error) {
	command.Dir, command.Env = "/", []string{"PATH=" + os.Getenv("PATH")}
	if os.Geteuid() == 0 {
		account, err := user.Lookup("postgres")
		if err != nil {
			if account, err = user.Lookup("nobody"); err != nil {
				return nil, fmt.Errorf("find a user for Postgres, which will not run as root: %w", err)
			}
		}
		uid, _ := strconv.Atoi(account.Uid)
		gid, _ := strconv.Atoi(account.Gid)
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
		if err := os.Chown(dir, uid, gid); err != nil {
			return nil, err
		}
	}
	opened, err := os.Open(dir)
	command.ExtraFiles = []*os.File{opened}
	return command, err
}

// PostgresBin returns the folder of the server's programs: of the given major version, or the newest.
func PostgresBin(major string) (string, error) {
	found := map[int]string{}
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if onPath, err := exec.LookPath("postgres"); err == nil {
		servers = append(servers, onPath)
	}
	var versions []int
	for _, server := range servers {
		output, _ := exec.Command(server, "--version").Output() //nolint:noctx // It answers at once.
		var version int
		if _, err := fmt.Sscanf(string(output), "postgres (PostgreSQL) %d", &version); err == nil && version >= 14 {
			found[version], versions = filepath.Dir(server), append(versions, version)
		}
	}
	if len(versions) == 0 {
		return "", errors.New("no Postgres server of version 14 or later is installed; run `make setup`, or install the package postgresql")
	}
	wanted, _ := strconv.Atoi(major)
	if dir := found[cmp.Or(wanted, slices.Max(versions))]; dir != "" {
		return dir, nil
	}
	return "", fmt.Errorf("the data is of Postgres %s, and only %v is installed; install that version, or upgrade the data with pg_upgrade", major, versions)
}
