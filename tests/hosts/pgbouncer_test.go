package hosts_test

import (
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/store"
)

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	// More processes migrate at once than the pooler has connections.
	database := testenv.ThroughPgBouncer(t, testenv.EmptyDatabase(t), 3)
	var migrations []*testenv.Process
	for range 5 {
		migrations = append(migrations, testenv.NewShell(t, "SANDTRAIL_DATABASE_URL="+database).Start("worker", "migrate"))
	}
	for _, migration := range migrations {
		if out := migration.Wait(); out.Code != 0 {
			t.Fatalf("got %+v", out)
		}
	}
	r := newRig(t, database)
	if testenv.Query[int](t, r.Store, "SELECT count(*) FROM pg_locks l JOIN pg_database d ON d.oid = l.database WHERE locktype = 'advisory' AND datname = current_database()") != 0 {
		t.Error("a lock outlasted its migration")
	}
	r.Join("a", "2", "SANDTRAIL_DATABASE_URL="+testenv.Login(t, r.Store, database, "worker"))
	useEveryPart(r)
}

// PgBouncer can keep prepared statements from version 1.21 on, and does so by default from 1.24 on.
func TestPreparedStatementsThroughPgBouncerWorkOrAreRefused(t *testing.T) {
	t.Parallel()
	database := testenv.ThroughPgBouncer(t, testenv.Database(t), 3) + "&default_query_exec_mode=cache_statement"
	db, err := store.Open(t.Context(), database)
	if err != nil {
		mentions(t, err.Error(), "take default_query_exec_mode out")
		return
	}
	defer db.Close()
	for range 3 {
		testenv.Must(t, db.CheckSchema(t.Context()))
	}
}
