package store

import "time"

// Connection is a row of audit.network_log. One that is reported again replaces the earlier report.
type Connection struct {
	// Number counts from 1 within an attempt.
	Number      int       `json:"number"`
	Destination string    `json:"destination"`
	Port        uint16    `json:"port,omitempty"`
	Address     string    `json:"address,omitempty"`
	Decision    string    `json:"decision"`
	Reason      string    `json:"reason"`
	Credential  string    `json:"credential,omitempty"`
	Count       int64     `json:"count"`
	BytesIn     int64     `json:"bytes_in"`
	BytesOut    int64     `json:"bytes_out"`
	OpenedAt    time.Time `json:"opened_at"`
	ClosedAt    time.Time `json:"closed_at,omitzero"`
}

// Package is a row of audit.packages.
type Package struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// latest keeps the last report of each connection, at the precision that Postgres has.
func latest(reports []Connection) (kept []Connection) {
	place := map[int]int{}
	for _, c := range reports {
		c.OpenedAt, c.ClosedAt, c.Reason = c.OpenedAt.Truncate(time.Microsecond), c.ClosedAt.Truncate(time.Microsecond), withoutNUL(c.Reason)
		if at, seen := place[c.Number]; seen {
			kept[at] = c
		} else {
			place[c.Number], kept = len(kept), append(kept, c)
		}
	}
	return kept
}
