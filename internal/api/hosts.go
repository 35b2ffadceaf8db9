package api

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// withHostCheck refuses requests for other hosts than the given ones, if there are any. It keeps a web page from reaching
// a server on its visitor's machine by pointing a name of its own there, which is called DNS rebinding.
func withHostCheck(hosts []string, next http.Handler) http.Handler {
	if len(hosts) == 0 {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hostAllowed(hosts, r.Host) {
			w.Header().Set("Content-Type", problemType)
			_ = writeJSON(w, http.StatusMisdirectedRequest, newProblem(http.StatusMisdirectedRequest, "wrong_host",
				"this server does not answer to the name in the Host header; use its address, or add the name to the setting api.hosts"))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// hostAllowed also allows addresses and the names under localhost, since no outsider decides where those lead.
func hostAllowed(hosts []string, header string) bool {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: header}).Hostname()), ".")
	_, err := netip.ParseAddr(name)
	return err == nil || strings.HasSuffix("."+name, ".localhost") || slices.Contains(hosts, name)
}
