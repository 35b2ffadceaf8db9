package ledger

import "strconv"

// In these views an event holds several rows, and a later report of a row replaces an earlier one.

var networkView = withOwner(multiRowView("audit.network_log", Network, []string{"attempt", "number"},
	[]string{"number", "destination", "port", "address", "decision", "reason", "credential", "count", "bytes_in", "bytes_out", "opened_at", "closed_at"},
	func(p private) (rows [][]value) {
		number := func(n int64) value { return text(strconv.FormatInt(n, 10)) }
		for _, c := range p.Connections {
			rows = append(rows, []value{
				number(int64(c.Number)), text(c.Destination), nullIf(c.Port == 0, number(int64(c.Port))), nullIf(c.Address == "", text(c.Address)),
				text(c.Decision), text(c.Reason), nullIf(c.Credential == "", text(c.Credential)), number(c.Count),
				number(c.BytesIn), number(c.BytesOut), timestamp(c.OpenedAt), nullIf(c.ClosedAt.IsZero(), timestamp(c.ClosedAt)),
			})
		}
		return rows
	}))

var packagesView = multiRowView("audit.packages", Installed, []string{"attempt", "name", "version"}, []string{"name", "version"},
	func(p private) (rows [][]value) {
		for _, one := range p.Packages {
			rows = append(rows, []value{text(one.Name), text(one.Version)})
		}
		return rows
	})

var reposView = multiRowView("audit.repos", CheckedOut, []string{"attempt", "path"}, []string{"path", "url", "ref", "commit"},
	func(p private) (rows [][]value) {
		for _, r := range p.Repos {
			rows = append(rows, []value{text(r.Path), text(r.URL), nullIf(r.Ref == "", text(r.Ref)), text(r.Commit)})
		}
		return rows
	})

func withOwner(v view) view {
	v.columns["job_tenant"], v.columns["job_actor"] = jobTenant, jobActor
	return v
}

// multiRowView describes a view that shows several rows for each event of a kind. rowsOf returns them, with their
// values in the order of names.
func multiRowView(name string, kind Kind, key, names []string, rowsOf func(private) [][]value) view {
	columns := map[string]column{"job_id": jobID, "attempt": attemptNumber}
	for i, name := range names {
		columns[name] = func(_ *jobHistory, e *event) value { return e.row[i] }
	}
	return view{name: name, key: key, columns: columns, rows: func(h *jobHistory) (rows []*event) {
		for _, e := range ofKind(kind)(h) {
			for _, row := range rowsOf(e.private) {
				rows = append(rows, &event{Kind: kind, Attempt: e.Attempt, row: row})
			}
		}
		return rows
	}}
}
