package plan

import (
	"context"
	"fmt"
	"io"
	"net/http"
)

// Connector returns a transport that reaches a host, given as HOST or HOST:PORT, and those to which that redirects.
type Connector func(host string) (http.RoundTripper, error)

// Download opens a URL.
func Download(ctx context.Context, connect Connector, address string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	transport, err := connect(request.URL.Host)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return nil, err
	} else if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return response.Body, nil
}
