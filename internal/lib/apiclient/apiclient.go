// Package apiclient sends requests to the HTTP API with a key.
package apiclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sandtrail/sandtrail/internal/lib/traceparent"
)

const (
	// readIdleTimeout is how long a response may send nothing before the request is cancelled. The API sends heartbeats
	// far more often.
	readIdleTimeout = 45 * time.Second
	// rateLimitTimeout is how long a request is tried again while its key is rate limited.
	rateLimitTimeout = time.Minute
	// Only this much of an error response is read, because it may be a large page from some other server.
	maxProblemSize = 64 << 10
)

// Client is one key at one API. Its copies share their connections.
type Client struct {
	HTTP     *http.Client
	URL, Key string
	// Prefer, if set, is sent as that header.
	Prefer string
}

// New checks the URL and the key, and sends nothing.
func New(apiURL, key string) (Client, error) {
	base, err := url.Parse(strings.TrimSpace(apiURL))
	if err != nil || (base.Scheme != "http" && base.Scheme != "https") || base.Host == "" || base.User != nil {
		return Client{}, errors.New("the API URL must be like https://sandtrail.example:8080, with no password in it")
	} else if strings.TrimSpace(key) == "" {
		return Client{}, errors.New("the API needs a key, which `worker keys create` makes")
	}
	return Client{URL: strings.TrimRight(base.String(), "/"), Key: strings.TrimSpace(key), HTTP: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: 10 * time.Second}).DialContext, ForceAttemptHTTP2: true,
			TLSHandshakeTimeout: 10 * time.Second, ExpectContinueTimeout: time.Second, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: 64,
		},
		// A redirect would turn a POST into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Problem is an error response of the API, in the format of RFC 9457.
type Problem struct {
	Status   int    `json:"status"`
	Code     string `json:"code"`
	Detail   string `json:"detail"`
	Field    string `json:"field"`
	Reason   string `json:"reason"`
	Position *int   `json:"position"`
}

func (p *Problem) Error() string { return p.Detail }

// Permanent reports whether asking again cannot change the answer.
func (p *Problem) Permanent() bool {
	return p.Status < http.StatusInternalServerError && p.Status != http.StatusTooManyRequests
}

// Body returns a fresh reader of a request's body, and its media type. It is called once for each try.
type Body func() (io.Reader, string)

// JSON returns a value as a body.
func JSON[T any](value T) Body {
	encoded, _ := json.Marshal(value) // All that is sent here can be encoded.
	return func() (io.Reader, string) { return bytes.NewReader(encoded), "application/json" }
}

// Open sends a request, whose body may be nil, and returns a successful response. Any other is a *Problem.
func (c Client) Open(ctx context.Context, method, path string, body Body) (*Response, error) {
	for began := time.Now(); ; {
		ctx, cancel := context.WithCancel(ctx)
		response, err := c.send(ctx, method, path, body) //nolint:bodyclose // The caller closes it.
		if err != nil {
			cancel()
			return nil, err
		}
		content := &Response{response.Header, response.ContentLength, response.Body, time.AfterFunc(readIdleTimeout, cancel), cancel}
		if response.StatusCode < http.StatusMultipleChoices {
			return content, nil
		}
		p := c.ReadProblem(response, content)
		if p.Code != "rate_limited" || time.Since(began) >= rateLimitTimeout {
			_ = content.Close()
			return nil, p
		}
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		select {
		case <-time.After(min(time.Duration(cmp.Or(seconds, 1))*time.Second, readIdleTimeout)):
		case <-ctx.Done():
		}
		_ = content.Close()
	}
}

// ReadProblem reads the body of a response that is no success.
func (c Client) ReadProblem(response *http.Response, body io.Reader) *Problem {
	var p Problem
	if json.NewDecoder(io.LimitReader(body, maxProblemSize)).Decode(&p) != nil || p.Code == "" {
		return &Problem{Status: response.StatusCode, Detail: fmt.Sprintf("%s answers %q, and not as Sandtrail's API does", c.URL, response.Status)}
	}
	return &p
}

// Decode reads a response's JSON, and closes it.
func Decode[T any](c Client, response *Response) (answer T, err error) {
	defer response.Close()
	if err := json.NewDecoder(response).Decode(&answer); err != nil {
		return answer, fmt.Errorf("read the answer of %s: %w", c.URL, err)
	}
	_, _ = io.Copy(io.Discard, response) // So that the connection can be used again.
	return answer, nil
}

func (c Client) send(ctx context.Context, method, path string, body Body) (*http.Response, error) {
	var (
		content   io.Reader
		mediaType string
	)
	if body != nil {
		content, mediaType = body()
	}
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Key)
	if parent := traceparent.Of(ctx); parent != "" {
		request.Header.Set(traceparent.Header, parent)
	}
	if c.Prefer != "" {
		request.Header.Set("Prefer", c.Prefer)
	}
	if content != nil {
		request.Header.Set("Content-Type", mediaType)
	}
	if content != nil && request.ContentLength == 0 {
		request.Header.Set("Expect", "100-continue")
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, fmt.Errorf("no answer from the API at %s: %w", c.URL, errors.Unwrap(err)) // The wrapper quotes the query.
	}
	return response, nil
}

// Response cancels its request if its body sends nothing for readIdleTimeout, as happens when the server's host is lost.
type Response struct {
	Header        http.Header
	ContentLength int64
	body          io.ReadCloser
	timer         *time.Timer
	cancel        context.CancelFunc
}

func (r *Response) Read(p []byte) (int, error) {
	r.timer.Reset(readIdleTimeout)
	defer r.timer.Stop()
	return r.body.Read(p)
}

// Close ends the request.
func (r *Response) Close() error {
	defer r.cancel()
	r.timer.Stop()
	return r.body.Close()
}
