// Package webhook tells URLs that jobs and batches have ended, as Standard Webhooks. All of its state is
// in Postgres, so senders can be many and can die. A webhook arrives at least once, always with one id.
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

const (
	pollInterval = 250 * time.Millisecond
	// A receiver has answerTime to answer. A try that is not settled within the lease is made again.
	answerTime = 10 * time.Second
	lease      = 30 * time.Second
	// One tenant's slow receivers can take only a part of the tries that are under way at once.
	atOnce, atOncePerTenant = 32, 8
)

// Dial makes a connection, or returns a *netguard.Denial.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Sender delivers a fleet's webhooks.
type Sender struct {
	Store *store.Store
	Dial  Dial
	// Compose returns a webhook's method and JSON body.
	Compose func(context.Context, store.WebhookClaim) (method string, body []byte, err error)
	// Retries is the pauses between tries.
	Retries []job.Duration
	Logger  *slog.Logger
}

// Run sends until ctx ends, and then lets the tries under way finish.
func (s Sender) Run(ctx context.Context) {
	client := &http.Client{
		Transport: &http.Transport{DialContext: s.Dial, MaxIdleConns: atOnce, MaxIdleConnsPerHost: atOncePerTenant, IdleConnTimeout: time.Minute},
		Timeout:   answerTime, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	defer client.CloseIdleConnections()
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { s.ripen(ctx) })
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	under, total, ended := map[string]int{}, 0, make(chan string, atOnce)
	// Looking past a tenant's backlog is slow, so once that has found nothing it waits for the next poll.
	for lookPast := true; ; {
		busy := []string{}
		for tenant, count := range under {
			if count >= atOncePerTenant {
				busy = append(busy, tenant)
			}
		}
		if total < atOnce && (lookPast || len(busy) == 0) {
			if hook, err := s.Store.ClaimWebhook(ctx, lease, busy); err == nil {
				under[hook.Tenant], total = under[hook.Tenant]+1, total+1
				tasks.Go(func() {
					s.try(context.WithoutCancel(ctx), client, hook)
					ended <- hook.Tenant
				})
				continue
			}
			lookPast = false
		}
		select {
		case <-ctx.Done():
			return
		case <-poll.C:
			lookPast = true
		case tenant := <-ended:
			if total, under[tenant] = total-1, under[tenant]-1; under[tenant] == 0 {
				delete(under, tenant)
			}
		}
	}
}

// ripen takes time in proportion to the webhooks that wait, so it looks less often when they are many.
func (s Sender) ripen(ctx context.Context) {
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

func (s Sender) try(ctx context.Context, client *http.Client, hook store.WebhookClaim) {
	ctx, cancel := context.WithTimeout(ctx, lease)
	defer cancel()
	outcome, final := s.send(ctx, client, hook)
	state, pause := store.WebhookDue, time.Duration(0)
	switch {
	case outcome.Status >= http.StatusOK && outcome.Status < http.StatusMultipleChoices:
		state = store.WebhookDelivered
	case final || hook.Try > len(s.Retries):
		state = store.WebhookFailed
		s.Logger.Warn("a webhook was given up", "subject", hook.Subject, "tries", hook.Try, "status", outcome.Status, "error", outcome.Error)
	default:
		pause = time.Duration(float64(s.Retries[hook.Try-1]) * (1 + rand.Float64()/10))
	}
	outcome.Time = time.Now().UTC()
	if err := s.Store.FinishWebhookTry(ctx, hook, outcome, state, pause); err != nil {
		s.Logger.Warn("a webhook's outcome was not recorded, so it will be sent again", "subject", hook.Subject, "error", err)
	}
}

// send also reports whether another try would be in vain.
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
	method, body, err := s.Compose(ctx, hook)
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
