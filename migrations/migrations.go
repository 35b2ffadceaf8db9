// Package migrations holds the database schema. store.Store.Migrate applies it.
package migrations

import "embed"

// Files has a folder for each version, from v1 on. A folder's files are run in order of name, in one
// transaction, and never change once they are released.
//
//go:embed v*/*.sql
var Files embed.FS
