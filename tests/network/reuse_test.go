package network_test

import (
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/job"
)

func TestABoxThatHadANetworkServesAgainWithNoneOfIt(t *testing.T) {
	t.Parallel()
	web, echo := serve(t, false, hello), mirror(t)
	// A box is known by when its first process started. The job leaves a connection open, with data unread.
	const box = `cut -d' ' -f22 /proc/1/stat`
	fill := strings.NewReplacer("WEB", web.port, "ECHO", echo, "BOX", box).Replace
	connecting := job.Job{Runtime: "python", Network: allowing("mock.test:"+web.port, "mock.test:"+echo),
		Cmd: fill(`set -e; curl -sf http://mock.test:WEB/ >/dev/null; exec 3<>/dev/tcp/mock.test/ECHO; read -rn1 <&3; BOX`)}
	others := map[string]job.Network{"no network": {}, "other hosts": allowing("example.com")}
	f := working(t, "")
	first := f.Do(connecting)
	if first.Status != job.Succeeded || strings.Count(logOf(f, first.ID, "decision"), "allowed") != 2 {
		t.Fatalf("got %+v, and the log %s", first, logOf(f, first.ID, "decision"))
	}
	for name, network := range others {
		next := f.Do(job.Job{Runtime: "python", Network: network,
			Cmd: fill(`curl -s http://127.64.0.1:WEB/ || curl -s http://mock.test:WEB/; tail -n +2 /proc/net/tcp; BOX`)})
		want(t, next, job.Succeeded, first.Stdout)
		if log := logOf(f, next.ID, "decision"); strings.Contains(log, "allowed") {
			t.Errorf("the log of a job with %s is %s", name, log)
		}
	}
	want(t, f.Do(connecting), job.Succeeded, first.Stdout)
}
