package testenv

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/prometheus/procfs"
)

// Witness is litewitness, which others wrote. It is reached through a proxy, with which a test can cut it off.
type Witness struct {
	t             *testing.T
	programs, dir string
	URL, Key      string
	// Down cuts it off.
	Down atomic.Bool
}

// StartWitness runs one until the test ends.
func StartWitness(t *testing.T, name string) *Witness {
	t.Helper()
	// The folder's name is short, since it holds a socket.
	dir, err := os.MkdirTemp("", "witness")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	w := &Witness{t: t, dir: dir, programs: goPrograms(t, "litewitness", filepath.Join(Root(), "internal/dev/testenv/witness.txt"))}

	w.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
	w.start("agent.log", "ssh-agent", "-D", "-a", filepath.Join(dir, "agent"))
	Await(t, "ssh-agent", func() bool { return strings.Contains(w.read("agent.log"), "SSH_AUTH_SOCK") })
	w.run("ssh-add", "key")
	fingerprint := strings.Fields(w.run("ssh-keygen", "-l", "-f", "key.pub"))[1]
	pid := w.start("log", filepath.Join(w.programs, "litewitness"), "-name", name, "-ssh-agent", "agent", "-key", fingerprint, "-listen", "127.0.0.1:0")

	var port uint64
	Await(t, "litewitness to listen", func() bool { port = ListeningPort(pid); return port != 0 })
	w.Key = regexp.MustCompile(`vkey="?([^"\s]+)`).FindStringSubmatch(w.read("log"))[1]
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)})
	server := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if w.Down.Load() {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(out, r)
	}))
	t.Cleanup(server.Close)
	w.URL = server.URL
	return w
}

// Follow tells the witness of a fleet's log, as the docs say.
func (w *Witness) Follow(fleet Shell) {
	w.t.Helper()
	printed := strings.Fields(fleet.OK("worker", "keys", "ledger", "origin"))
	key, origin := printed[1], printed[3]
	w.run(filepath.Join(w.programs, "witnessctl"), "add-log", "-origin", origin)
	w.run(filepath.Join(w.programs, "witnessctl"), "add-key", "-origin", origin, "-key", key)
}

func (w *Witness) read(log string) string {
	text, err := os.ReadFile(filepath.Join(w.dir, log))
	Must(w.t, err)
	return string(text)
}

func (w *Witness) command(program string, args []string) *exec.Cmd {
	command := exec.CommandContext(w.t.Context(), program, args...)
	command.Dir, command.Env = w.dir, append(os.Environ(), "SSH_AUTH_SOCK="+filepath.Join(w.dir, "agent"))
	return command
}

func (w *Witness) run(program string, args ...string) string {
	w.t.Helper()
	output, err := w.command(program, args).CombinedOutput()
	if err != nil {
		w.t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return string(output)
}

// start leaves a program running until the test ends.
func (w *Witness) start(log, program string, args ...string) (pid int) {
	w.t.Helper()
	output, err := os.Create(filepath.Join(w.dir, log))
	Must(w.t, err)
	defer output.Close()
	command := w.command(program, args)
	command.Stdout, command.Stderr = output, output
	Must(w.t, command.Start())
	w.t.Cleanup(func() { _ = command.Wait() })
	return command.Process.Pid
}

// ListeningPort returns the port that a process has chosen, or 0 if it has none yet.
func ListeningPort(pid int) uint64 {
	const listening = 10
	fs, _ := procfs.NewDefaultFS()
	process, _ := fs.Proc(pid)
	open, _ := process.FileDescriptorTargets()
	sockets, _ := fs.NetTCP() //nolint:staticcheck // Its successor is only faster.
	for _, socket := range sockets {
		if socket.St == listening && slices.Contains(open, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			return socket.LocalPort
		}
	}
	return 0
}
