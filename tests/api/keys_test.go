package api_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/internal/settings"
	"github.com/sandtrail/sandtrail/job"
)

func TestKeys(t *testing.T) {
	r := idle(t)
	create := func(flags ...string) caller {
		return caller{t: t, url: r.url, token: strings.TrimSpace(r.OK("worker", append([]string{"keys", "create", "--tenant", "lab"}, flags...)...))}
	}
	c, brief := create("--actor", "grace", "--scopes", "Read, submit"), create("--actor", "brief", "--expires", "1h")
	id := c.submit(job.Job{Cmd: ":"})
	equal(t, "the record", testenv.Query[string](t, r.Store, "SELECT tenant || ' ' || actor FROM audit.jobs"), "lab grace")
	secret := c.token[strings.LastIndex(c.token, "_"):]
	equal(t, "a stored secret", strings.Contains(testenv.Query[string](t, r.Store, "SELECT json_agg(k)::text FROM sandtrail.api_keys k"), secret[1:]), false)
	other := r.With(c.variables()...).Run("enqueue", "run", "--cmd", ":", "--tenant", "other")
	equal(t, other.Stderr, strings.Contains(other.Stderr, `this key's are "lab" and "grace"`), true)

	follower := c.open("GET /v1/jobs/"+id+"/events", nil)
	r.OK("worker", "keys", "revoke", c.token)
	r.exec("UPDATE sandtrail.api_keys SET expires_at = expires_at - interval '1 hour' WHERE actor = 'brief'")
	for state, holder := range map[string]caller{"revoked": c, "expired": brief} {
		testenv.Await(t, "the key to be "+state, func() bool { return holder.do("GET /v1/key", "").status == 401 })
		holder.do("GET /v1/jobs", "").is(401, state)
	}
	_, err := io.ReadAll(follower)
	equal(t, "a revoked key's stream", err, io.ErrUnexpectedEOF)
	if listed := r.OK("worker", "keys", "list"); !strings.Contains(listed, "submit,read  revoked") || strings.Contains(listed, secret) {
		t.Errorf("the list:\n%s", listed)
	}
	for want, flags := range map[string][]string{
		`"write" is not one of`: {"--scopes", "write"}, "cannot submit": {"--tenant", "*"},
		"not in the future": {"--expires", "2001-01-01"}, "minutes or months": {"--expires", "5m"},
	} {
		got := r.Run("worker", append([]string{"keys", "create", "--actor", "a"}, flags...)...)
		equal(t, got.Stderr, got.Code == 1 && got.Stdout == "" && strings.Contains(got.Stderr, want), true)
	}
}

func TestLimits(t *testing.T) {
	r := idle(t, "SANDTRAIL_API_MAX_BODY=100KiB", "SANDTRAIL_API_MAX_BATCH=5MiB", "SANDTRAIL_API_RATE=3", "SANDTRAIL_API_STREAMS_PER_KEY=1")
	c := r.caller()
	sized := func(size job.Size) string {
		return encode(job.Job{Cmd: ":", Stdin: strings.Repeat("x", int(size))}) + "\n"
	}
	c.do("POST /v1/jobs", sized(100*job.KiB)).is(413, "100KiB")
	c.do("POST /v1/batches", sized(100*job.KiB)).is(413, "a job may be at most 100KiB")
	c.do("POST /v1/batches", strings.Repeat(sized(50*job.KiB), 30)).is(202)
	// The answer may be lost to a sender that does not stop, but the request must end.
	_, err := c.client().SubmitSeq(patient(t), func(yield func(job.Job, error) bool) {
		for yield(job.Job{Cmd: ":", Stdin: strings.Repeat("x", 50<<10)}, nil) {
			continue
		}
	})
	equal(t, fmt.Sprint("an endless batch: ", err), err != nil, true)
	equal(t, "accepted jobs", testenv.Query[int](t, r.Store, "SELECT count(*) FROM audit.jobs"), 30)

	c = r.caller()
	path := "GET /v1/jobs/" + c.submit(job.Job{Cmd: ":"}) + "/events"
	open := c.open(path, nil)
	c.do(path, "").is(429, "too_many_streams")
	c.do("POST /v1/jobs?wait=true", `{"cmd": ":", "key": "unsent"}`).is(429, "too_many_streams")
	c.do("GET /v1/jobs?key=unsent", "").is(200, `"jobs":[]`)
	testenv.Must(t, open.Close())
	testenv.Await(t, "room for a stream", func() bool { return c.do(path+"?follow=false", "").status == 200 })

	for _, eager := range []caller{c, {t: t, url: r.url, token: "guess"}} {
		var got reply
		for tries := 0; got.status != 429 && tries < 10000; tries++ {
			got = eager.do("GET /v1/key", "")
		}
		equal(t, "Retry-After", got.is(429, "rate_limited").header.Get("Retry-After"), "1")
	}
	// The Go client keeps to the rate, and guesses from its address do not shut a known key out.
	_, err = c.client().Workspaces(patient(t))
	testenv.Must(t, err)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	private, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	testenv.Must(t, err)
	cert, key := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	testenv.Must(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	testenv.Must(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))

	r := newRig(t)
	r.url, _ = r.serve("--tls-cert", cert, "--tls-key", key)
	shell := r.With(r.caller().variables()...)
	untrusted := shell.Run("enqueue", "workspace", "list")
	equal(t, untrusted.Stderr, strings.Contains(untrusted.Stderr, "certificate"), true)
	shell = shell.With("SSL_CERT_FILE=" + cert)
	id := strings.TrimSpace(shell.Pipe(`{"cmd": ":"}`, "enqueue", "batch", "--detach", "-").Stdout)
	follower := shell.Start("enqueue", "logs", "--follow", id)
	equal(t, "cancelled", shell.OK("enqueue", "cancel", id), id+"\n")
	equal(t, "the follower", follower.Wait(), testenv.Output{})
}

func TestDevServesTheAPIWithOneKeyAcrossRestarts(t *testing.T) {
	t.Parallel()
	shell, dir := testenv.NewShell(t), filepath.Join(t.TempDir(), "stack")
	var tokens []string
	for range 2 {
		dev := shell.Start("worker", "dev", "--slots", "0", "--dir", dir)
		dev.AwaitStderr("Ready")
		variables, err := settings.ReadEnvFile(filepath.Join(dir, "env"))
		testenv.Must(t, err)
		c := caller{t: t, url: variables["SANDTRAIL_API_URL"], token: variables["SANDTRAIL_API_KEY"]}
		c.do("GET /v1/key", "").is(200, `["submit","read","audit","admin","erase"]`)
		dev.Signal(syscall.SIGTERM)
		if tokens = append(tokens, c.token); dev.Wait().Code != 0 || !strings.HasPrefix(c.url, "http://127.0.0.1:") || strings.Contains(dev.Stderr(), c.token) {
			t.Errorf("at %s: %s", c.url, dev.Stderr())
		}
	}
	equal(t, "the key", tokens[1], tokens[0])
}
