// Package testenv gives tests real servers and real programs. All that it starts is on loopback, and
// is stopped again. A part that is missing fails the test.
package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/dev/seeded"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/store"
)

// Patience bounds every wait. It is long because it is only ever used up by a failing test.
const Patience = 2 * time.Minute

var stopCluster = func() {}

// Main is the TestMain of a package that uses Database or has property tests.
func Main(m *testing.M) {
	queue.Silence()
	code := seeded.Run(m)
	stopCluster()
	os.Exit(code)
}

// cluster is shared by a package's tests. Its template1 is left alone, and "migrated" has the schema.
// SANDTRAIL_TEST_POSTGRES picks its major version, and SANDTRAIL_TEST_PGBOUNCER puts a pooler in front of each database.
var cluster = sync.OnceValues(func() (devstack.Postgres, error) {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "sandtrail-test-")
	if err != nil {
		return devstack.Postgres{}, err
	}
	p := devstack.Postgres{Dir: filepath.Join(dir, "postgres"), Password: rand.Text(), Options: []string{"max_connections=300"}}
	p.Version = os.Getenv("SANDTRAIL_TEST_POSTGRES")
	if p.Port, err = devstack.FreePort(0); err != nil {
		return p, err
	}
	server, err := p.Start(ctx)
	if err != nil {
		return p, err
	}
	stopCluster = func() {
		server.Stop()
		_ = os.RemoveAll(dir)
	}
	if err := administer(ctx, p, "CREATE DATABASE migrated"); err != nil {
		return p, err
	}
	db, err := store.Open(ctx, p.URL("migrated"))
	if err != nil {
		return p, err
	}
	defer db.Close()
	return p, db.Migrate(ctx)
})

func administer(ctx context.Context, p devstack.Postgres, sql string) error {
	conn, err := pgx.Connect(ctx, p.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// EmptyDatabase returns the superuser's URL of a new database with no schema.
func EmptyDatabase(t testing.TB) string { t.Helper(); return newDatabase(t, "template1") }

// Database returns the superuser's URL of a new, migrated database: a fleet of its own.
func Database(t testing.TB) string {
	t.Helper()
	url := newDatabase(t, "migrated")
	conn, err := pgx.Connect(t.Context(), url)
	Must(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), "UPDATE sandtrail.fleet SET id = gen_random_uuid()")
	Must(t, err)
	return url
}

func newDatabase(t testing.TB, template string) string {
	t.Helper()
	p, err := cluster()
	Must(t, err)
	name := "test_" + strings.ToLower(rand.Text())
	Must(t, administer(t.Context(), p, fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s", name, template)))
	if os.Getenv("SANDTRAIL_TEST_PGBOUNCER") != "" {
		return ThroughPgBouncer(t, p.URL(name), 10)
	}
	return p.URL(name)
}

// ThroughPgBouncer starts a pooler with so many connections for each user, and returns a database's URL through it.
func ThroughPgBouncer(t testing.TB, database string, connections int) string {
	t.Helper()
	p, err := cluster()
	Must(t, err)
	pooler := devstack.PgBouncer{Dir: filepath.Join(t.TempDir(), "pgbouncer"), Server: p, PoolSize: connections}
	pooler.Port, err = devstack.FreePort(0)
	Must(t, err)
	server, err := pooler.Start(t.Context())
	Must(t, err)
	t.Cleanup(server.Stop)
	return strings.Replace(database, devstack.Loopback(p.Port), devstack.Loopback(pooler.Port), 1)
}

// WithoutPooler returns a database's URL on Postgres itself, for programs that need a session of their own.
func WithoutPooler(t testing.TB, database string) string {
	t.Helper()
	p, err := cluster()
	Must(t, err)
	direct, err := url.Parse(database)
	Must(t, err)
	direct.Host = devstack.Loopback(p.Port)
	return direct.String()
}

// Store opens a database until the test ends.
func Store(t testing.TB, url string) *store.Store {
	t.Helper()
	db, err := store.Open(t.Context(), url)
	Must(t, err)
	t.Cleanup(db.Close)
	return db
}

// Redis returns the URL of a new server.
func Redis(t testing.TB) string {
	t.Helper()
	port, err := devstack.FreePort(0)
	Must(t, err)
	r := devstack.Redis{Dir: filepath.Join(t.TempDir(), "redis"), Port: port, Password: rand.Text()}
	server, err := r.Start(t.Context())
	Must(t, err)
	t.Cleanup(server.Stop)
	return r.URL()
}

// BlobStore starts a new S3-compatible server with an empty bucket.
func BlobStore(t testing.TB) (devstack.MinIO, *devstack.Process) {
	t.Helper()
	m, err := devstack.NewMinIO(Root(), filepath.Join(t.TempDir(), "minio"))
	Must(t, err)
	server, err := m.Start(t.Context())
	Must(t, err)
	t.Cleanup(server.Stop)
	return m, server
}

// Login returns a database's URL for a new user who has only one of Sandtrail's roles, or none for "nobody".
func Login(t testing.TB, db *store.Store, superuser, role string) string {
	t.Helper()
	name, password := role+"_"+strings.ToLower(rand.Text()), rand.Text()
	sql := fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", name, password)
	if role != "nobody" {
		sql += " IN ROLE sandtrail_" + role
	}
	_, err := db.DB().Exec(t.Context(), sql)
	Must(t, err)
	parsed, err := url.Parse(superuser)
	Must(t, err)
	parsed.User = url.UserPassword(name, password)
	return parsed.String()
}

// ConfinedLogin is Login for a producer who is confined to a tenant.
func ConfinedLogin(t testing.TB, db *store.Store, superuser, tenant string) string {
	t.Helper()
	login := Login(t, db, superuser, "tenant")
	parsed, err := url.Parse(login)
	Must(t, err)
	Must(t, db.ConfineRole(t.Context(), parsed.User.Username(), tenant))
	return login
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Await returns once a condition holds.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
