package api_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

type arrival struct {
	method string
	header http.Header
	body   string
}

type receiver struct {
	t        testing.TB
	url      string
	arrivals chan arrival
}

// receive answers each request with the status for its number, from 1.
func receive(t testing.TB, status func(int) int) receiver { return receiveAt(t, "127.0.0.1", status) }

func receiveAt(t testing.TB, address string, status func(int) int) receiver {
	var count atomic.Int64
	arrivals := make(chan arrival, 100)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address+":0")
	testenv.Must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		arrivals <- arrival{r.Method, r.Header, string(body)}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status(int(count.Add(1))))
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return receiver{t, server.URL + "/hook?token=private", arrivals}
}

func (r receiver) next() arrival {
	r.t.Helper()
	select {
	case a := <-r.arrivals:
		return a
	case <-time.After(testenv.Patience):
		r.t.Fatal("no webhook came")
		return arrival{}
	}
}

func (a arrival) verify(t testing.TB, secret string) {
	t.Helper()
	verifier, err := standard.NewWebhook(strings.TrimSpace(secret))
	testenv.Must(t, err)
	testenv.Must(t, verifier.Verify([]byte(a.body), a.header))
}

// delivery returns a webhook's record once it is as wanted.
func (c caller) delivery(subject string, wanted func(store.WebhookDelivery) bool) (d store.WebhookDelivery) {
	c.t.Helper()
	testenv.Await(c.t, "the webhook of "+subject, func() bool {
		d = decode[store.WebhookDelivery](c.t, c.do("GET /v1/webhooks/"+subject, "").is(200).body)
		return wanted(d)
	})
	return d
}

func settled(d store.WebhookDelivery) bool {
	return d.State == store.WebhookDelivered || d.State == store.WebhookFailed
}

func statuses(d store.WebhookDelivery) string {
	text := string(d.State)
	for _, try := range d.Tries {
		text += fmt.Sprint(" ", try.Status)
	}
	return text
}

func TestWebhooks(t *testing.T) {
	r := idle(t, "SANDTRAIL_API_WEBHOOK_RETRIES=10ms,20ms")
	r.serve() // Two senders must not send twice.
	c := r.caller()
	secret := decode[struct{ Secret string }](t, c.do("GET /v1/webhooks/secret", "").is(200).body).Secret
	direct := r.Tenant(c.tenant)
	end := func(id job.ID) { c.do("POST /v1/jobs/"+id.String()+"/cancel", "").is(200) }

	forJob, forBatch := receive(t, func(int) int { return 200 }), receive(t, func(int) int { return 204 })
	batch, err := direct.SubmitBatch(t.Context(), []job.Job{{Cmd: ":"}, {Cmd: ":", Webhook: forJob.url, Key: "k"}}, client.WithWebhook(forBatch.url))
	testenv.Must(t, err)
	end(batch.Jobs[1])
	got := forJob.next()
	got.verify(t, secret)
	message := decode[struct {
		Type string
		Data job.Result
	}](t, got.body)
	equal(t, "the job's message", fmt.Sprint(message.Type, message.Data.ID, message.Data.Status, message.Data.Key), fmt.Sprint("job.ended", batch.Jobs[1], job.Cancelled, "k"))
	c.do("GET /v1/webhooks/"+batch.ID.String(), "").is(200, `"state":"waiting"`)

	rotated := r.OK("worker", "keys", "webhook", "--rotate", "--tenant", c.tenant)
	end(batch.Jobs[0])
	got = forBatch.next()
	got.verify(t, secret)
	got.verify(t, rotated)
	equal(t, got.body, strings.Contains(got.body, `"total":2,"ended":2,"done":true`) && strings.TrimSpace(rotated) != secret, true)
	equal(t, "the batch's record", statuses(c.delivery(batch.ID.String(), settled)), "delivered 204")
	equal(t, "further arrivals", len(forJob.arrivals)+len(forBatch.arrivals), 0)

	closed := receiveAt(t, "127.0.0.2", func(int) int { return 200 })
	for want, to := range map[string]receiver{
		"delivered 500 429 200": receive(t, func(n int) int { return []int{500, 429, 200}[n-1] }),
		"failed 307 307 307":    receive(t, func(int) int { return 307 }),
		"failed 410":            receive(t, func(int) int { return 410 }),
		"failed 0":              closed,
	} {
		id, err := direct.Submit(t.Context(), job.Job{Cmd: ":", Webhook: to.url})
		testenv.Must(t, err)
		end(id)
		d := c.delivery(id.String(), settled)
		equal(t, "the record", statuses(d), want)
		if to == closed {
			equal(t, d.Tries[0].Error, strings.Contains(d.Tries[0].Error, "was refused") && len(to.arrivals) == 0, true)
		} else {
			equal(t, "arrivals", len(to.arrivals), len(d.Tries))
		}
	}

	c.do("POST /judge0/submissions", `{"language_id": 46, "source_code": ":", "expected_output": "private"}`).is(201)
	c.do("POST /v1/jobs/cancel", encode(map[string][]string{"ids": c.walk("GET /v1/jobs?status=queued")})).is(200)
	r.OK("audit", append([]string{"erase", "--reason", "asked"}, c.walk("GET /v1/jobs?limit=100")...)...)
	equal(t, "rows after erasure", testenv.Query[int](t, r.Store, "SELECT (SELECT count(*) FROM sandtrail.webhooks) + (SELECT count(*) FROM sandtrail.judge0_submissions)"), 0)
}

func TestAWebhookOutlastsItsSenders(t *testing.T) {
	t.Parallel()
	r := newRig(t, "SANDTRAIL_API_WEBHOOK_RETRIES=1h,1h")
	var replica *testenv.Process
	r.url, replica = r.serve()
	c, killed := r.caller(), make(chan struct{})
	to := receive(t, func(n int) int {
		if n == 2 {
			<-killed
		}
		return []int{503, 200, 200}[n-1]
	})
	id := c.submit(job.Job{Cmd: ":", CodeSHA256: strings.Repeat("0", 64), Webhook: to.url})
	first := to.next()
	d := c.delivery(id, func(d store.WebhookDelivery) bool { return len(d.Tries) == 1 })
	equal(t, "a pause of an hour or more", d.DueAt.Sub(d.Tries[0].Time) >= time.Hour, true)

	// The pause passes, the sender dies in the middle of the next try, and then its lease passes.
	const pass = "UPDATE sandtrail.webhooks SET due_at = now()"
	r.exec(pass)
	to.next()
	replica.Signal(syscall.SIGKILL)
	replica.Wait()
	close(killed)
	r.exec(pass)
	c.url, _ = r.serve()
	last := to.next()
	equal(t, "the message", last.header.Get("Webhook-Id")+last.body, first.header.Get("Webhook-Id")+first.body)
	equal(t, "the record", statuses(c.delivery(id, settled)), "delivered 503 200")
}

func TestAWebhookCanBeSentAgain(t *testing.T) {
	key := t.TempDir() + "/ledger.key"
	r := idle(t, "SANDTRAIL_API_WEBHOOK_RETRIES=10ms", "SANDTRAIL_LEDGER_KEY="+key, "SANDTRAIL_LEDGER_PUBLIC_KEY="+key+".pub")
	r.OK("worker", "keys", "ledger", "create")
	c := r.caller()
	to := receive(t, func(n int) int { return []int{503, 503, 503, 200, 200}[n-1] })
	batch, err := c.client().SubmitBatch(t.Context(), []job.Job{{Cmd: ":"}}, client.WithWebhook(to.url))
	testenv.Must(t, err)
	id := batch.ID.String()
	c.do("POST /v1/webhooks/"+id+"/resend", "").is(422, "waits for its jobs")
	c.do("POST /v1/batches/"+id+"/cancel", "").is(200)
	first := to.next()
	equal(t, "at first", statuses(c.delivery(id, settled)), "failed 503 503")

	r.caller().do("POST /v1/webhooks/"+id+"/resend", "").is(404, "no_webhook")
	c.do("POST /v1/webhooks/"+id+"/resend", "").is(202)
	equal(t, "with its retries anew", statuses(c.delivery(id, settled)), "delivered 503 503 503 200")
	r.With(c.variables()...).OK("enqueue", "resend", id)
	equal(t, "after it was delivered", statuses(c.delivery(id, settled)), "delivered 503 503 503 200 200")
	for range 4 {
		again := to.next()
		equal(t, "the message", again.header.Get("Webhook-Id")+again.body, first.header.Get("Webhook-Id")+first.body)
	}
	equal(t, "the record", testenv.Query[string](t, r.Store, "SELECT string_agg(actor, ' ') FROM audit.events WHERE kind = 'resent'"), "ada ada")
	r.Worker("run")
	testenv.Await(t, "the seal", func() bool {
		return testenv.Query[bool](t, r.Store, "SELECT NOT EXISTS (SELECT FROM sandtrail.unsealed)")
	})
	r.OK("audit", "verify")
	r.OK("audit", "erase", "--reason", "asked", batch.Jobs[0].String())
	r.OK("audit", "verify")
}

func TestWebhookSecretsAreEncrypted(t *testing.T) {
	r := idle(t)
	c := r.caller()
	secretOf := func(c caller) string {
		return decode[struct{ Secret string }](t, c.do("GET /v1/webhooks/secret", "").is(200).body).Secret
	}
	isInClear := func(secret string) bool {
		return testenv.Query[bool](t, r.Store, "SELECT EXISTS (SELECT FROM sandtrail.webhook_secrets WHERE position(decode($1, 'base64') IN secret || coalesce(previous, '')) > 0)",
			strings.TrimPrefix(secret, "whsec_"))
	}
	older, newer, withoutKey := strings.Repeat("a", 32), strings.Repeat("b", 32), r.url
	secret := secretOf(c)
	equal(t, "in clear without a key", isInClear(secret), true)

	// A replica encrypts what is stored with its first key, so the older is needed only once more.
	for _, keys := range []string{older, newer + ", " + older, newer} {
		r.serveWith("api: {webhook_keys: [" + keys + "]}")
		c.url = r.url
		equal(t, "the secret", secretOf(c), secret)
		equal(t, "in clear", isInClear(secret) || isInClear(secretOf(r.caller())), false)
	}
	rotated := strings.TrimSpace(r.With("SANDTRAIL_API_WEBHOOK_KEYS="+newer).OK("worker", "keys", "webhook", "--tenant", c.tenant, "--rotate"))
	equal(t, "after a rotation", fmt.Sprint(secretOf(c) == rotated, isInClear(rotated), isInClear(secret)), "true false false")

	stranger := r.caller()
	stranger.url = withoutKey
	stranger.do("GET /v1/webhooks/secret", "").is(500)
	for _, args := range [][]string{{"api", "--listen", "127.0.0.1:0"}, {"keys", "webhook", "--tenant", c.tenant, "--rotate"}} {
		refused := r.With("SANDTRAIL_API_WEBHOOK_KEYS="+older).Run("worker", args...)
		equal(t, refused.Stderr, refused.Code != 0 && strings.Contains(refused.Stderr, "api.webhook_keys: it lacks the key"), true)
	}
	equal(t, "the secret in the end", secretOf(c), rotated)
}
