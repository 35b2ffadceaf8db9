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
	maxFetchSize = 10 << 20
	fetchTimeout = 30 * time.Second
	maxRedirects = 5
)

// Fetch downloads a URL, up to 10 MiB within 30 s. The rules apply to every redirect too, and each URL must be https
// unless allowHTTP is true. A refusal is a *Denial.
func (eg *Egress) Fetch(ctx context.Context, address string, allowHTTP bool) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fmt.Errorf("it took longer than %v", fetchTimeout))
	defer cancel()
	check := func(r *http.Request, earlier []*http.Request) error {
		if len(earlier) > maxRedirects {
			return fmt.Errorf("it redirects more than %d times", maxRedirects)
		} else if r.URL.Scheme == "https" || (allowHTTP && r.URL.Scheme == "http") {
			r.Header.Del("Referer")
			return nil
		}
		name, port, _ := splitTarget(HostPort(r.URL))
		denial := &Denial{name, port, "the operator allows only https"}
		eg.session.reportRefusal(Entry{Destination: name, Port: port, Decision: Denied, Reason: denial.Reason})
		return denial
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err == nil {
		err = check(request, nil)
	}
	if err != nil {
		return nil, err
	}
	transport := eg.transport(eg.policy, "")
	transport.DisableKeepAlives, transport.MaxResponseHeaderBytes = true, 64<<10
	response, err := (&http.Client{Transport: transport, CheckRedirect: check}).Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	}
	defer response.Body.Close()
	tooLarge := fmt.Errorf("it is larger than %d MiB", maxFetchSize>>20)
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	case response.ContentLength > maxFetchSize:
		return nil, tooLarge
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxFetchSize+1))
	if len(content) > maxFetchSize {
		return nil, tooLarge
	}
	return content, err
}
