// Package migrations holds the database schema, as goose migrations. store.Store.Migrate applies them.
package migrations

import "embed"

// Files holds one SQL file for each version.
//
//go:embed *.sql
var Files embed.FS
