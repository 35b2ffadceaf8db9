package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sandtrail/sandtrail/job"
)

func init() {
	scenarios = append(scenarios, scenario{"network", withStack(network,
		"SANDTRAIL_NETGUARD_HOSTS=bench.test=127.0.0.1", "SANDTRAIL_NETGUARD_ALLOW_ADDRESSES=127.0.0.1", "SANDTRAIL_NETGUARD_MODES=filtered,host")})
}

// throughputScript prints the median time to a connection's first byte in ms, and MB/s down and up.
const throughputScript = `
import socket, statistics, sys, time
size, block = 300_000_000, bytearray(1_000_000)
def connect(order):
    s = socket.create_connection((sys.argv[1], int(sys.argv[2])))
    s.recv(1)
    s.send(order)
    return s
def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began
def down():
    s, got = connect(b"d"), 0
    while got < size:
        got += s.recv_into(block) or sys.exit("cut short")
def up():
    s = connect(b"u")
    for _ in range(size // len(block)):
        s.sendall(block)
    s.shutdown(socket.SHUT_WR)
    s.recv(1)
times = [timed(lambda: connect(b"u").close()) + (time.sleep(0.01) or 0) for _ in range(201)]
print(1000 * statistics.median(times), size / 1e6 / timed(down), size / 1e6 / timed(up))`

func network(ctx context.Context, s *stack) error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go floodOrDrain(conn)
		}
	}()
	port := fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	for _, path := range []struct {
		name, host string
		network    job.Network
	}{
		{"on the host's network", "127.0.0.1", job.Network{Mode: job.NetworkHost}},
		{"through the guard", "bench.test", job.Network{Mode: job.NetworkFiltered, Allow: []string{"bench.test:" + port}}},
	} {
		result, err := s.client.Run(ctx, job.Job{Runtime: "python", Code: throughputScript, Args: []string{path.host, port}, Network: path.network})
		var first, down, up float64
		_, scanErr := fmt.Sscan(result.Stdout, &first, &down, &up)
		if err := errors.Join(err, succeeded(result), scanErr); err != nil {
			return err
		}
		report(path.name, "%.2f ms to look up, connect and hear; %.0f MB/s down, %.0f up", first, down, up)
	}
	return jobsWithANetwork(ctx, s, port)
}

// jobsWithANetwork compares jobs that make one connection with jobs that have no network.
func jobsWithANetwork(ctx context.Context, s *stack, port string) error {
	connecting := job.Job{Cmd: "exec 3<>/dev/tcp/bench.test/" + port + "; read -rn1 <&3; printf u >&3",
		Network: job.Network{Mode: job.NetworkFiltered, Allow: []string{"bench.test:" + port}}}
	with := func(j job.Job) timer {
		return func(ctx context.Context, _ program, n, parallel int) (time.Duration, error) {
			return s.timer(ctx, program{job: j}, n, parallel)
		}
	}
	return compare(ctx, program{Name: "bash"}, []runner{
		{name: "no network", time: with(bashTrue.job)},
		{name: "an unused network", time: with(job.Job{Cmd: "true", Network: connecting.Network})},
		{name: "one connection", time: with(connecting)},
	})
}

func floodOrDrain(conn net.Conn) {
	defer conn.Close()
	order := []byte{'?'} // Bash would not read a NUL.
	_, _ = conn.Write(order)
	_, err := conn.Read(order)
	if order[0] != 'd' {
		_, _ = io.Copy(io.Discard, conn)
		return
	}
	for block := make([]byte, 1<<20); err == nil; {
		_, err = conn.Write(block)
	}
}
