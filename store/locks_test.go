package store_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/lib/pglock"
)

func TestEachAdvisoryLockHasOnePurpose(t *testing.T) {
	t.Parallel()
	want := map[pglock.Class][]string{
		pglock.Contents:   {"expire_uploads", "put_blobs", "record_reads", "remove"},
		pglock.QueueCap:   {"submit"},
		pglock.Host:       {"choose", "claim", "recover_claims", "set_extra_slots", "start_jobs"},
		pglock.RunningCap: {"choose", "set_extra_slots", "start_jobs"},
		pglock.CapChange:  {"choose", "set_extra_slots", "set_tenant", "start_jobs", "unset_tenant"},
		pglock.Unrunnable: {"reject_unrunnable"},
		pglock.Workspace:  {"close_workspace", "offer_in_workspace", "start_in_workspace"},
		pglock.Snapshots:  {"commit_snapshot", "delete_snapshot", "discard_workspace", "end_holding", "erase_workspace", "forget_workspaces", "keep_snapshot", "name_sandbox_snapshot"},
		pglock.Build:      {"lock_build"},
		pglock.Isolation:  {"isolate_retry", "set_isolation", "submit"},
		pglock.Retention:  {"apply_retention", "set_retention", "unset_retention"},
	}
	got := testenv.Query[map[pglock.Class][]string](t, testenv.Store(t, testenv.Database(t)), `
		SELECT json_object_agg(class, functions) FROM (
			SELECT m[1] AS class, array_agg(DISTINCT proname) AS functions
			FROM pg_proc, regexp_matches(prosrc, 'advisory\w+\(([^,)]+)', 'g') AS m
			WHERE pronamespace = 'sandtrail'::regnamespace GROUP BY 1) AS locks`)
	if !maps.EqualFunc(got, want, slices.Equal) {
		t.Errorf("the functions take the locks %v, want %v", got, want)
	}
}
