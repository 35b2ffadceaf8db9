package ledger

var reposView = multiRowView("audit.repos", CheckedOut, []string{"attempt", "path"}, []string{"path", "url", "ref", "commit"},
	func(p private) (rows [][]value) {
		for _, r := range p.Repos {
			rows = append(rows, []value{text(r.Path), text(r.URL), nullIf(r.Ref == "", text(r.Ref)), text(r.Commit)})
		}
		return rows
	})

// imageOf returns the image of the attempt that an event started. A repository's takes the place of the one in its start.
func imageOf(h *jobHistory, started *event) value {
	for _, e := range h.events {
		if e.Kind == CheckedOut && e.Attempt == started.Attempt && e.ImageDigest.set {
			return e.ImageDigest
		}
	}
	return started.ImageDigest
}
