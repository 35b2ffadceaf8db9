// Package webhook notifies URLs that jobs and batches have ended, following the Standard Webhooks specification. All
// state is in Postgres, so any number of senders can run, and any can crash. A webhook may arrive more than once, but
// always with the same id.
package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
	"github.com/sandtrail/sandtrail/store"
)

// ResponseTimeout is how long a receiver has to answer.
const ResponseTimeout = 10 * time.Second

const (
	pollInterval = 250 * time.Millisecond
	// A try whose outcome is not recorded within the lease is repeated.
	lease = 30 * time.Second
	// The limit for each tenant keeps one tenant's slow receivers from delaying everyone's webhooks.
	maxInFlight, maxInFlightPerTenant = 32, 8
)

// Dial makes a connection, or returns a *netguard.Denial.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Sender delivers a fleet's webhooks.
type Sender struct {
	Store *store.Store
	Dial  Dial
	// BuildPayload returns a webhook's method and JSON body.
	BuildPayload func(context.Context, store.WebhookClaim) (method string, body []byte, err error)
	// Retries lists the delay before each further try. The webhook fails when they are used up.
	Retries []job.Duration
	Logger  *slog.Logger
}

// Run sends until ctx ends, and then lets the tries under way finish.
func (s Sender) Run(ctx context.Context) {
	client := &http.Client{
		Transport: &http.Transport{DialContext: s.Dial, MaxIdleConns: maxInFlight, MaxIdleConnsPerHost: maxInFlightPerTenant, IdleConnTimeout: time.Minute},
		Timeout:   ResponseTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { s.markDue(ctx) })
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	inFlight, total, ended := map[string]int{}, 0, make(chan string, maxInFlight)
	// Skipping a busy tenant's backlog is a slow query. Once it has found nothing, it is not repeated before the next
	// poll.
	for maySkipBusy := true; ; {
		busy := []string{}
		for tenant, count := range inFlight {
			if count >= maxInFlightPerTenant {
				busy = append(busy, tenant)
			}
		}
		if total < maxInFlight && (maySkipBusy || len(busy) == 0) {
			if hook, err := s.Store.ClaimWebhook(ctx, lease, busy); err == nil {
				inFlight[hook.Tenant], total = inFlight[hook.Tenant]+1, total+1
				tasks.Go(func() {
					s.deliver(context.WithoutCancel(ctx), client, hook)
					ended <- hook.Tenant
				})
				continue
			}
			maySkipBusy = false
		}
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
			maySkipBusy = true
		case tenant := <-ended:
			if total, inFlight[tenant] = total-1, inFlight[tenant]-1; inFlight[tenant] == 0 {
				delete(inFlight, tenant)
			}
		}
	}
}

// markDue repeatedly marks as due the webhooks whose jobs have ended. That query slows down as more are waiting, so the
// interval grows with its duration.
func (s Sender) markDue(ctx context.Context) {
	for failing := false; ; {
		began := time.Now()
		err := s.Store.MarkWebhooksDue(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			s.Logger.Warn("cannot look for webhooks to send", "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(pollInterval, 20*time.Since(began)), lease)):
		}
	}
}

func (s Sender) deliver(ctx context.Context, client *http.Client, hook store.WebhookClaim) {
	ctx, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	outcome, final := s.send(ctx, client, hook)
	state, pause, try := store.WebhookDue, time.Duration(0), hook.Try-hook.EarlierTries
	switch {
	case outcome.Status >= http.StatusOK && outcome.Status < http.StatusMultipleChoices:
		state = store.WebhookDelivered
	case final || try > len(s.Retries):
		state = store.WebhookFailed
		s.Logger.Warn("a webhook was given up", "subject", hook.Subject, "tries", try, "status", outcome.Status, "error", outcome.Error)
	default:
		pause = time.Duration(float64(s.Retries[try-1]) * (1 + rand.Float64()/10))
	}
	outcome.Time = time.Now().UTC()
	if err := s.Store.FinishWebhookTry(ctx, hook, outcome, state, pause); err != nil {
		s.Logger.Warn("a webhook's outcome was not recorded, so it will be sent again", "subject", hook.Subject, "error", err)
	}
}

// send makes one try. final is true if retrying cannot help.
func (s Sender) send(ctx context.Context, client *http.Client, hook store.WebhookClaim) (outcome store.WebhookOutcome, final bool) {
	request, err := s.request(ctx, hook)
	if err != nil {
		s.Logger.Error("could not compose a webhook", "subject", hook.Subject, "error", err)
		return store.WebhookOutcome{Error: "it could not be composed; the server's log has the cause"}, false
	}
	response, err := client.Do(request)
	if err != nil {
		_, denied := errors.AsType[*netguard.Denial](err)
		return store.WebhookOutcome{Error: fmt.Sprintf("%.300v", errors.Unwrap(err))}, denied
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10)
	return store.WebhookOutcome{Status: response.StatusCode}, response.StatusCode == http.StatusGone
}

func (s Sender) request(ctx context.Context, hook store.WebhookClaim) (*http.Request, error) {
	method, body, err := s.BuildPayload(ctx, hook)
	if err != nil {
		return nil, err
	}
	keys, err := s.Store.WebhookSecrets(ctx, hook.Tenant)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, hook.URL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "Sandtrail")
	return request, sign(request.Header, "msg_"+hook.Subject.String(), body, keys)
}
