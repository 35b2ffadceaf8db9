package workspaces_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/creack/pty"

	"github.com/sandtrail/sandtrail/client"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
)

func processes(u *user) {
	t := u.t
	u.sh("true")
	// More than the worker has slots. Each leaves a daemon that has neither its parent nor its session.
	var ids []job.ID
	for i := range 10 {
		ids = append(ids, u.start(job.Job{Cmd: fmt.Sprintf("(setsid sleep 1000 & echo $! > daemon%d); echo up; read word; echo $word", i)}))
	}
	jobs, err := u.w.Jobs(u.ctx)
	u.must(err)
	equal(t, "the processes", len(jobs), 10)
	mentions(t, jobs[0], "running", "Process:true", "(setsid sleep")

	// A limit or a cancel ends all of one job's processes, and no other's.
	mentions(t, u.do(job.Job{Cmd: "(setsid sleep 1000 & echo $! > daemonx); while :; do :; done", Limits: job.Limits{CPU: job.Duration(200 * time.Millisecond)}}), "CPU time")
	u.enqueue("cancel", ids[0].String())
	equal(t, "the cancelled one", u.wait(ids[0]).Status, job.Cancelled)
	equal(t, "the daemons that are gone", u.sh("for f in daemon*; do kill -0 $(< $f) 2> /dev/null || echo $f; done"), "daemon0\ndaemonx\n")

	u.Pipe("hello\n", "enqueue", "workspace", "send", ids[1].String())
	equal(t, "the one with input", u.succeeded(u.wait(ids[1])), "up\nhello\n")
	u.enqueue("workspace", "send", ids[2].String(), "--signal", "term")
	equal(t, "the signalled one", u.wait(ids[2]).Signal, "SIGTERM")
	equal(t, "the output, resumed", u.enqueue("logs", ids[1].String(), "--after", "2"), "hello\n")

	u.must(u.w.Pause(u.ctx))
	mentions(t, u.wait(ids[9]), "cancelled", "paused on request")
	equal(t, "the list after a pause", u.enqueue("workspace", "ps", "w", "--json"), "")
	mentions(t, u.do(job.Job{Cmd: "pgrep -c sleep"}), "Stdout:0\n", "its processes have ended")
	equal(t, "the next notices", len(u.do(job.Job{Cmd: "true"}).Notices), 0)
}

func processInput(u *user) {
	t := u.t
	id := u.start(job.Job{Cmd: "trap 'echo caught' USR1; echo up; sha256sum > sum; echo read; until test -e go; do sleep 0.1 & wait; done", Stdin: "first "})
	process, err := u.Attach(u.ctx, id)
	u.must(err)
	defer process.Close()
	piece := strings.Repeat("x", int(job.MaxInputData))
	for _, input := range []job.Input{{Data: []byte(piece)}, {Data: []byte(piece), Close: true}} {
		u.must(process.Send(u.ctx, input))
	}
	u.awaitOutput(id, "read")
	equal(t, "the input", u.read("sum", 0, 64), job.StringBlob("first "+piece+piece).SHA256)
	fails(t, process.Send(u.ctx, job.Input{Data: []byte("late")}), client.ErrWorkspaceFailed, "closed")
	mentions(t, process.Send(u.ctx, job.Input{Resize: job.Terminal{Rows: 1, Columns: 1}}), "no terminal")
	mentions(t, process.Send(u.ctx, job.Input{Signal: "SIGNOPE"}), "signal")
	equal(t, "the status of one input", u.request("POST", u.apiURL+"/v1/jobs/"+id.String()+"/input", `{"signal": "SIGUSR1"}`).status, 204)
	u.awaitOutput(id, "caught")
	u.must(u.write("go", ""))
	u.wait(id)
	mentions(t, u.request("POST", u.apiURL+"/v1/jobs/"+id.String()+"/input", `{"close": true}`), "409", "has ended")
}

func shellCommand(u *user) {
	t := u.t
	u.sh("true")
	command := exec.CommandContext(u.ctx, testenv.Program(t, "enqueue"), "workspace", "shell", "w")
	command.Env = u.Env
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 30, Cols: 100})
	u.must(err)
	defer terminal.Close()
	var screen string
	await := func(keys, shown string) {
		t.Helper()
		_, _ = terminal.WriteString(keys)
		for buffer := make([]byte, 4096); !strings.Contains(screen, shown); {
			n, err := terminal.Read(buffer)
			if screen += string(buffer[:n]); err != nil {
				t.Fatalf("no %q on %q", shown, screen)
			}
		}
	}
	await("", "$ ")
	await("stty size; until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; sh -c 'echo re\"\"sized; exec sleep 1000'\r", "30 100")
	u.must(pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 120}))
	await("", "resized")
	await("\x03", "^C")
	await("echo by$((1))e; exit 7\r", "by1e")
	_ = command.Wait()
	equal(t, "the exit code", command.ProcessState.ExitCode(), 7)

	id := regexp.MustCompile(`recorded as job (\S+)`).FindStringSubmatch(screen)[1]
	auditor := u.With("SANDTRAIL_DATABASE_URL=" + testenv.Login(t, u.store, u.databaseURL, "reader"))
	mentions(t, auditor.OK("audit", "replay", id), "30 100\r\n", "by1e\r\n")
	mentions(t, auditor.Run("audit", "replay", "--input", id), "exit 7\r", `{"resize":{"rows":40,"columns":120}}`)
	mentions(t, u.Pipe("echo $((6 * 7))\n", "enqueue", "workspace", "shell", "w"), "Code:0", "42\r\n")
}

func (u *user) dialSocket(address string, header http.Header) *websocket.Conn {
	u.t.Helper()
	socket, _, err := websocket.Dial(u.ctx, address, &websocket.DialOptions{HTTPClient: browser, HTTPHeader: header}) //nolint:bodyclose // The library does.
	u.must(err)
	u.t.Cleanup(func() { _ = socket.CloseNow() })
	return socket
}

func terminalSocket(u *user) {
	id := u.start(job.Job{Cmd: "tty; read -s word; stty size; seq 5000; echo $word", Terminal: job.Terminal{Rows: 5, Columns: 6}})
	socket := u.dialSocket(u.apiURL+"/v1/jobs/"+id.String()+"/attach", http.Header{"Authorization": {"Bearer " + u.key}})
	for _, text := range []string{`{"resize": {"rows": 7, "columns": 8}}`, `{"typo": 1}`} {
		u.must(socket.Write(u.ctx, websocket.MessageText, []byte(text)))
	}
	u.must(socket.Write(u.ctx, websocket.MessageBinary, []byte("last\r")))
	got := map[websocket.MessageType]string{}
	for {
		kind, message, err := socket.Read(u.ctx)
		if got[kind] += string(message); err != nil {
			equal(u.t, "the socket's end", websocket.CloseStatus(err), websocket.StatusNormalClosure)
			break
		}
	}
	mentions(u.t, got[websocket.MessageBinary], "/dev/pts/", "7 8\r\n")
	equal(u.t, "the end of the output", strings.HasSuffix(got[websocket.MessageBinary], "5000\r\nlast\r\n"), true)
	mentions(u.t, got[websocket.MessageText], `{"type":"ack"}`, `"type":"error","detail":"typo: unknown field"`, `"type":"end","status":"succeeded"`)
}
