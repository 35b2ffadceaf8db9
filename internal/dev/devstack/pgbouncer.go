package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// PgBouncer is a private connection pooler in transaction mode, in front of all of a cluster's databases and users.
type PgBouncer struct {
	Dir    string
	Port   int
	Server Postgres
	// PoolSize is the most connections that it opens for one database and user.
	PoolSize int
}

// URL is the Server's, through the pooler.
func (b PgBouncer) URL(database string) string {
	b.Server.Port = b.Port
	return b.Server.URL(database)
}

// Start runs the pooler. It resets the session after each transaction, so that a client which depends on it fails at once.
func (b PgBouncer) Start(ctx context.Context) (*Process, error) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			return nil, errors.New("PgBouncer is not installed; run `make setup`, or install the package pgbouncer")
		}
	}
	config := fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d auth_user=sandtrail
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s/users.txt
pool_mode = transaction
default_pool_size = %d
max_client_conn = 900
server_reset_query_always = 1
server_idle_timeout = 2
`, b.Server.Port, b.Port, inheritedDir, b.PoolSize)
	if err := errors.Join(os.MkdirAll(b.Dir, 0o700), os.WriteFile(filepath.Join(b.Dir, "pgbouncer.ini"), []byte(config), 0o644),
		os.WriteFile(filepath.Join(b.Dir, "users.txt"), fmt.Appendf(nil, "%q %q\n", "sandtrail", b.Server.Password), 0o644)); err != nil {
		return nil, err
	}
	command, err := runAsDataOwner(exec.Command(program, inheritedDir+"/pgbouncer.ini"), b.Dir) //nolint:noctx // Process.Stop ends it.
	if err != nil {
		return nil, err
	}
	defer command.ExtraFiles[0].Close()
	return launch(ctx, "PgBouncer", b.Dir+".log", command, syscall.SIGQUIT, connects(b.URL("postgres")))
}
