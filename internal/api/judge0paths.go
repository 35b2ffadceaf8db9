package api

import (
	"net/http"
	"path"
	"strings"
)

const (
	judge0Prefix = "/judge0/"
	// judge0ExtraPrefix is the base URL for clients of Judge0 Extra CE. The official client picks its table of language
	// ids by the version in /about, and only Extra CE's table has its default language. All other routes are the same.
	judge0ExtraPrefix = judge0Prefix + "extra/"
)

// withJudge0Paths gives each of Judge0's routes one spelling. It drops trailing and doubled slashes, as Judge0 does,
// since a redirect would lose the body of many clients' requests.
func withJudge0Paths(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		clean := path.Clean(r.URL.Path)
		if rest, extra := strings.CutPrefix(clean, judge0ExtraPrefix); extra && rest != "about" {
			clean = judge0Prefix + rest
		}
		if clean != r.URL.Path && strings.HasPrefix(clean, judge0Prefix) && strings.HasPrefix(r.URL.Path, judge0Prefix) {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = clean, ""
		}
		next.ServeHTTP(w, r)
	})
}
