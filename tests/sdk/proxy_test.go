package sdk_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
)

type faultKind string

const (
	// dropRequest closes the connection without passing the request on.
	dropRequest faultKind = "drop_request"
	// dropAnswer lets the API answer, and then closes the connection.
	dropAnswer faultKind = "drop_answer"
	// holdAnswer is dropAnswer, but keeps the connection open until the test releases it.
	holdAnswer faultKind = "hold_answer"
	// cutAnswer closes the connection after some bytes of the body, and endAnswer ends the body there as if it were whole.
	cutAnswer faultKind = "cut_answer"
	endAnswer faultKind = "end_answer"
	// refuse answers with a status of the proxy's own.
	refuse faultKind = "refuse"
)

// fault is a URL at which the API is served, except that the first requests that match are broken.
type fault struct {
	Kind faultKind `json:"kind"`
	// Match is a regular expression for the whole of "METHOD /path".
	Match  string `json:"match"`
	Times  int64  `json:"times"`
	Bytes  int    `json:"bytes"`
	Status int    `json:"status"`

	pattern        *regexp.Regexp
	api            http.Handler
	matched        atomic.Int64
	held, released chan struct{}
}

// startFaultProxy returns the URL of a server that the SDKs' tests control. POST /faults takes a fault and answers
// with its path. Beneath that path are the API's routes, and:
//
//	GET /matched    how many requests have matched
//	GET /held       answers once an answer is being held
//	POST /release   drops the answer that is being held
func startFaultProxy(t *testing.T, apiURL string) string {
	target, err := url.Parse(apiURL)
	testenv.Must(t, err)
	api := httputil.NewSingleHostReverseProxy(target)
	api.FlushInterval, api.ErrorLog = -1, log.New(io.Discard, "", 0)

	var count atomic.Int64
	routes := http.NewServeMux()
	routes.HandleFunc("POST /faults", func(w http.ResponseWriter, r *http.Request) {
		f := &fault{api: api, held: make(chan struct{}), released: make(chan struct{})}
		err := json.NewDecoder(r.Body).Decode(f)
		if err == nil {
			f.pattern, err = regexp.Compile("^" + f.Match + "$")
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		path := fmt.Sprint("/faults/", count.Add(1))
		routes.Handle(path+"/v1/", http.StripPrefix(path, f))
		routes.HandleFunc("GET "+path+"/matched", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, f.matched.Load()) })
		routes.HandleFunc("GET "+path+"/held", func(_ http.ResponseWriter, r *http.Request) { await(r, f.held) })
		release := sync.OnceFunc(func() { close(f.released) })
		routes.HandleFunc("POST "+path+"/release", func(http.ResponseWriter, *http.Request) { release() })
		fmt.Fprint(w, path)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func await(r *http.Request, event <-chan struct{}) {
	select {
	case <-event:
	case <-r.Context().Done():
	}
}

func (f *fault) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Without this, the server closes a request's body when the answer begins, which can fail the proxy's own request.
	_ = http.NewResponseController(w).EnableFullDuplex()
	if !f.pattern.MatchString(r.Method+" "+r.URL.Path) || f.matched.Add(1) > f.Times {
		f.api.ServeHTTP(w, r)
		return
	}
	switch f.Kind {
	case dropRequest:
	case dropAnswer:
		f.api.ServeHTTP(httptest.NewRecorder(), r)
	case holdAnswer:
		f.api.ServeHTTP(httptest.NewRecorder(), r)
		close(f.held)
		await(r, f.released)
	case cutAnswer, endAnswer:
		if cut := f.servePart(w, r); !cut || f.Kind == endAnswer {
			return
		}
	case refuse:
		http.Error(w, "refused by the proxy", f.Status)
		return
	}
	panic(http.ErrAbortHandler)
}

// servePart passes on the start of an answer, and reports whether there was more.
func (f *fault) servePart(w http.ResponseWriter, r *http.Request) (cut bool) {
	// This is how the reverse proxy reports that it could not write.
	defer func() { cut = recover() != nil }()
	f.api.ServeHTTP(&limitedWriter{w, f.Bytes}, r)
	return false
}

type limitedWriter struct {
	http.ResponseWriter
	left int
}

func (w *limitedWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	if w.left -= n; err == nil && n < len(p) {
		err = io.ErrShortWrite
	}
	return n, err
}
