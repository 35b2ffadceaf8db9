package workspaces_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

// browser reaches loopback under any name, as a browser does for those under localhost.
var browser = &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, _ := net.SplitHostPort(address)
	return new(net.Dialer).DialContext(ctx, network, "127.0.0.1:"+port)
}}}

type response struct {
	status int
	header http.Header
	body   string
}

// request sends the key only to the API.
func (u *user) request(method, address, body string) response {
	u.t.Helper()
	request, err := http.NewRequestWithContext(u.ctx, method, address, strings.NewReader(body))
	if u.must(err); strings.HasPrefix(address, u.apiURL) {
		request.Header.Set("Authorization", "Bearer "+u.key)
	}
	answer, err := browser.Do(request)
	u.must(err)
	defer answer.Body.Close()
	content, err := io.ReadAll(answer.Body)
	u.must(err)
	return response{answer.StatusCode, answer.Header, string(content)}
}

// servers has one for HTTP and WebSocket on 8000, and one on 8001 that answers with the length of all its input.
const servers = `
const http = require("http"), net = require("net"), crypto = require("crypto");
http.createServer((q, r) => { r.setHeader("Set-Cookie", "a=b; Domain=localhost; Path=/"); r.end("served " + q.url) })
  .on("upgrade", (q, s) => {
    const accept = crypto.createHash("sha1").update(q.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64");
    s.write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: " + accept + "\r\n\r\n");
    s.on("data", (f) => s.write(Buffer.from([0x81, f[1] & 127, ...f.subarray(6).map((b, i) => b ^ f[2 + i % 4])]))).on("error", () => {});
  })
  .listen(8000, "127.0.0.1", () => net.createServer({ allowHalfOpen: true }, (s) => {
    let n = 0;
    s.on("data", (d) => n += d.length).on("end", () => s.end(String(n)));
  }).listen(8001, () => console.log("up")));`

func ports(u *user, otherReplica string) {
	t := u.t
	u.start(job.Job{Runtime: "node", Code: servers})
	conn, err := u.w.Dial(u.ctx, 8001)
	u.must(err)
	defer conn.Close()
	_, err = conn.Write(make([]byte, 3<<20))
	u.must(errors.Join(err, conn.CloseWrite()))
	count, err := io.ReadAll(conn)
	equal(t, "the answer after half a close", fmt.Sprint(string(count), err), "3145728<nil>")
	_, err = u.w.Dial(u.ctx, 9)
	fails(t, err, client.ErrWorkspaceFailed, "nothing listens on port 9")

	forward := u.Start("enqueue", "workspace", "forward", "w", "8000", "--listen", "127.0.0.1:0")
	forward.AwaitStderr("to port 8000")
	equal(t, "a forwarded page", u.request("GET", "http://"+strings.Fields(forward.Stderr())[1]+"/a", "").body, "served /a")

	// Any replica serves a preview, and none of its own pages under that host.
	preview := strings.TrimSpace(u.enqueue("workspace", "preview", "w", "8000"))
	for _, api := range []string{u.apiURL, otherReplica} {
		address := preview[:strings.LastIndex(preview, ":")] + api[strings.LastIndex(api, ":"):]
		page := u.request("GET", address+"/console/?a=1;2", "")
		equal(t, "a preview's page", page.body+" "+page.header.Get("Set-Cookie"), "served /console/?a=1;2 a=b; Path=/")
	}
	socket := u.dialSocket(preview, nil)
	u.must(socket.Write(u.ctx, websocket.MessageText, []byte("echo")))
	_, message, err := socket.Read(u.ctx)
	equal(t, "a preview's WebSocket", fmt.Sprint(string(message), err), "echo<nil>")

	brief, err := u.w.Preview(u.ctx, 9, time.Second)
	u.must(err)
	testenv.Await(t, "the preview to expire", func() bool { return u.request("GET", brief.URL, "").status == 404 })
	u.must(u.w.RevokePreviews(u.ctx))
	equal(t, "a revoked preview", u.request("GET", preview, "").status, 404)
	if _, _, err := socket.Read(u.ctx); err == nil || u.ctx.Err() != nil {
		t.Errorf("the socket of a revoked preview gave %v", err)
	}
}

// helloServer speaks TLS under a certificate that only the host trusts.
type helloServer struct{ port, certificates string }

func serveHello(t *testing.T) helloServer {
	_, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, DNSNames: []string{"mock.test", "other.test"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testenv.Must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello ") }))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	s := helloServer{server.URL[strings.LastIndex(server.URL, ":")+1:], filepath.Join(t.TempDir(), "ca.pem")}
	testenv.Must(t, os.WriteFile(s.certificates, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return s
}

func network(u *user, web helloServer) {
	t := u.t
	allowing := func(hosts ...string) (n job.Network) {
		for _, host := range hosts {
			n.Mode, n.Allow = job.NetworkFiltered, append(n.Allow, host+":"+web.port)
		}
		return n
	}
	both := fmt.Sprintf("for h in mock other; do curl -s https://$h.test:%s || printf 'refused '; done", web.port)
	first := u.do(job.Job{Runtime: "node", Network: allowing("mock.test", "other.test"), Cmd: fmt.Sprintf(
		`node -e 'fetch("https://mock.test:%s").then((r) => r.text()).then(console.log)'
		(until test -e go; do sleep 0.1; done; %s > got; curl http://denied.test; mv got done; sleep 1000) &> /dev/null & echo $! > pid`, web.port, both)})
	equal(t, "what node got", u.succeeded(first), "hello \n")

	// The connections that are made between jobs are recorded with the last.
	u.must(u.write("go", ""))
	testenv.Await(t, "the record of the late connections", func() bool {
		return testenv.Query[string](t, u.store, `SELECT string_agg(destination || ' ' || decision, ', ' ORDER BY number)
			FROM audit.network_log WHERE job_id = $1 AND closed_at IS NOT NULL`, first.ID) == "mock.test allowed, mock.test allowed, other.test allowed, denied.test denied"
	})
	mentions(t, u.wait(first.ID).SecurityEvents, "denied.test")

	mentions(t, u.do(job.Job{Cmd: both, Network: allowing("mock.test")}), string(job.Rejected), "cannot be enforced while other processes run")
	mentions(t, u.do(job.Job{Cmd: both, Network: allowing("*.test")}), string(job.Rejected), "does not allow *.test")
	equal(t, "the same network again", u.succeeded(u.do(job.Job{Cmd: both, Network: allowing("other.test", "mock.test")})), "hello hello ")
	u.must(u.w.Pause(u.ctx))
	equal(t, "a narrower one", u.succeeded(u.do(job.Job{Cmd: both + "; setsid sleep 1000 &", Network: allowing("other.test")})), "refused hello ")
	none := u.do(job.Job{Cmd: both, Network: job.Network{Mode: job.NetworkNone}})
	equal(t, "none", u.succeeded(none), "refused refused ")
	equal(t, "its record", testenv.Query[string](t, u.store, "SELECT network_mode FROM audit.executions WHERE job_id = $1", none.ID), "none")
	equal(t, "the workspace's own again", u.sh(both+"; pgrep -c sleep || :"), "hello hello 0\n")
}
