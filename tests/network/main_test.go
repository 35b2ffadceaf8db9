// Package network tests what jobs can reach, against servers of its own on loopback.
package network_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// working returns a fleet whose worker has these settings, and a ledger. Its names all lead to loopback.
func working(t *testing.T, config string, variables ...string) *testenv.Fleet {
	dir := t.TempDir()
	f := testenv.NewFleet(t, append(variables,
		"SANDTRAIL_CONFIG="+write(t, config), "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1",
		"SANDTRAIL_NETGUARD_HOSTS=example.com=127.0.0.1,mock.test=127.0.0.1,index.test=127.0.0.1,private.test=127.0.0.2",
		"SANDTRAIL_LEDGER_KEY="+filepath.Join(dir, "key"), "SANDTRAIL_LEDGER_PUBLIC_KEY="+filepath.Join(dir, "key.pub"),
		"SANDTRAIL_SECRETS_KEY="+filepath.Join(dir, "secrets"))...)
	f.OK("worker", "keys", "ledger", "create")
	f.OK("worker", "keys", "secrets", "create")
	f.Worker("run", "--slots", "2")
	return f
}

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// site is a server, and the port that it has under every name.
type site struct {
	port string
	// certificate is for example.com.
	certificate string
}

func serve(t *testing.T, secure bool, handler http.HandlerFunc) site {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	s := site{port: fmt.Sprint(server.Listener.Addr().(*net.TCPAddr).Port)}
	if !secure {
		server.Start()
		return s
	}
	server.StartTLS()
	s.certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return s
}

func hello(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") }

func allowing(hosts ...string) job.Network {
	return job.Network{Mode: job.NetworkFiltered, Allow: hosts}
}

// want fails unless a job had the status, printed exactly stdout, and has each of words in its message.
func want(t *testing.T, got job.Result, status job.Status, stdout string, words ...string) {
	t.Helper()
	ok := got.Status == status && got.Stdout == stdout
	for _, word := range words {
		ok = ok && strings.Contains(got.Message, word)
	}
	if !ok {
		t.Errorf("got %s (%s), stdout %q, stderr %q, setup %q, compile %q; want %s, %q, %q",
			got.Status, got.Message, got.Stdout, got.Stderr, got.SetupOutput, got.CompileOutput, status, stdout, words)
	}
}

// logOf joins some columns of a job's rows in audit.network_log.
func logOf(f *testenv.Fleet, id job.ID, columns string) string {
	return testenv.Query[string](f.T, f.Store,
		"SELECT coalesce(string_agg(concat_ws(' ', "+columns+"), '; ' ORDER BY number), '') FROM audit.network_log WHERE job_id = $1", id)
}

func verified(f *testenv.Fleet) {
	f.T.Helper()
	testenv.Await(f.T, "a checkpoint", func() bool {
		return testenv.Query[bool](f.T, f.Store, "SELECT EXISTS (SELECT FROM sandtrail.checkpoints)")
	})
	f.OK("audit", "verify")
}

// nowhere fails if any table holds a text, or its hex.
func nowhere(f *testenv.Fleet, text string) {
	f.T.Helper()
	tables := testenv.Query[[]string](f.T, f.Store, "SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = 'sandtrail'")
	for _, table := range tables {
		if testenv.Query[bool](f.T, f.Store, "SELECT EXISTS (SELECT FROM sandtrail."+table+" t WHERE t::text ~* $1)", fmt.Sprintf("%s|%[1]x", text)) {
			f.T.Errorf("the table %s holds %s", table, text)
		}
	}
}
