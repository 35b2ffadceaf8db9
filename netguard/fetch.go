package netguard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

const (
	mostFetched   = 10 << 20
	fetchTimeout  = 30 * time.Second
	mostRedirects = 5
)

// Fetch returns what a URL gives, up to 10 MiB within 30 s. Every redirect passes the gate too, and must be
// https unless plain allows http. A refusal is a *Denial.
func (g *Gate) Fetch(ctx context.Context, address string, plain bool) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("it took longer than %v", fetchTimeout))
	defer cancel()
	check := func(r *http.Request, earlier []*http.Request) error {
		if len(earlier) > mostRedirects {
			return fmt.Errorf("it redirects more than %d times", mostRedirects)
		} else if r.URL.Scheme == "https" || (plain && r.URL.Scheme == "http") {
			r.Header.Del("Referer")
			return nil
		}
		name, port, _ := splitTarget(HostPort(r.URL))
		denial := &Denial{name, port, "the operator allows only https"}
		g.session.refuse(Entry{Destination: name, Port: port, Decision: Denied, Reason: denial.Reason})
		return denial
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err == nil {
		err = check(request, nil)
	}
	if err != nil {
		return nil, err
	}
	transport := g.transport(g.policy, "")
	transport.DisableKeepAlives, transport.MaxResponseHeaderBytes = true, 64<<10
	response, err := (&http.Client{Transport: transport, CheckRedirect: check}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	}
	defer response.Body.Close()
	tooLarge := fmt.Errorf("it is larger than %d MiB", mostFetched>>20)
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	case response.ContentLength > mostFetched:
		return nil, tooLarge
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, mostFetched+1))
	if len(content) > mostFetched {
		return nil, tooLarge
	}
	return content, err
}
