// This is a module of its own, so that Sandtrail does not depend on what it needs.
module github.com/sandtrail/sandtrail/tests/upgrade/apicheck

go 1.26.8

require (
	golang.org/x/exp v0.0.0-20261211212107-2c960c75c82f
	golang.org/x/tools v0.54.0
)

require (
	golang.org/x/mod v0.44.0 // indirect
	golang.org/x/sync v0.25.0 // indirect
)
