// Package pglock is the one table of the advisory lock numbers that Sandtrail uses in Postgres. The SQL
// functions spell theirs as literals, and a test holds them to this table.
package pglock

// Class is the first key of a two-key advisory lock.
type Class int32

// The classes, each with its second key. A released number keeps its meaning, since old and new programs
// share a database during an upgrade.
const (
	// Contents, by tenant, is shared by writers of content and of its reads, and taken alone by erasure.
	Contents Class = 1398030337
	// QueueCap, by tenant, orders the submissions of a tenant that has a cap on queued jobs.
	QueueCap Class = 1398030338
	// Host, by host, orders the claims of a host's workers.
	Host Class = 1398030339
	// RunningCap, by tenant, orders the starts of a tenant that has a cap on running jobs.
	RunningCap Class = 1398030340
	// Sealer, with the key 0, lets one worker at a time seal the ledger.
	Sealer Class = 1398030341
	// Workspace, by tenant and name, orders the opening and closing of a workspace.
	Workspace Class = 1398030342
	// CapChange, with the key 0, is shared by claims, and taken alone to change a cap.
	CapChange Class = 1398030343
	// Unrunnable, with the key 0, lets one worker at a time reject the jobs that none can run.
	Unrunnable Class = 1398030344
	// Snapshots, by tenant, orders the adding and deleting of snapshots, which share packs.
	Snapshots Class = 1398030345
	// Isolation, with the key 0, is shared by whatever queues a job, and taken alone to require microVMs of a tenant.
	Isolation Class = 1398030346
	// Retention, with the key 0, lets one worker at a time apply the retention policies, and keeps them from changing meanwhile.
	Retention Class = 1398030350
	// Build, by tenant and key, orders the starts of builds.
	Build Class = 1398030347
)

// The one-key locks.
const (
	// Migration is held while the schema is migrated.
	Migration int64 = 0x53544d4947524154
	// CreateSchema is held while the schema is created, before it has a table of versions.
	CreateSchema = Migration + 1
)
