package api

import (
	"net/http"

	"github.com/rs/cors"
)

// corsMaxAge is how many seconds a browser may remember the answer to a preflight request.
const corsMaxAge = 600

// withCORS lets pages from the given origins call next, and answers their preflight requests, which carry no key. It
// allows any header and no cookies: a page can do only what the key that it sends can.
func withCORS(origins []string, next http.Handler) http.Handler {
	if len(origins) == 0 { // The library would take an empty list to mean every origin.
		return next
	}
	return cors.New(cors.Options{
		AllowedOrigins: origins, AllowedMethods: routeMethods, AllowedHeaders: []string{"*"}, ExposedHeaders: []string{"*"}, MaxAge: corsMaxAge,
	}).Handler(next)
}
