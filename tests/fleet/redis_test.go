package fleet_test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"github.com/sandtrail/sandtrail/internal/dev/devstack"
	"github.com/sandtrail/sandtrail/internal/dev/testenv"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/queue"
	"github.com/sandtrail/sandtrail/tests/fleet/fault"
)

func TestRedisTopologies(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){"TLS": redisOverTLS, "Sentinel": sentinelFailover, "Cluster": redisCluster, "certificates of nodes": nodeCertificates,
		"wrong URLs": wrongRedisURLs})
}

type redisNode struct {
	*redis.Client
	address, port string
	kill          func() error
}

func startRedis(t *testing.T, config string, args ...string) redisNode {
	server, err := devstack.RedisServer()
	testenv.Must(t, err)
	port := fault.Port(t)
	file := writeFile(t, "redis.conf", fmt.Sprintf("bind 127.0.0.1\nport %d\n%s\n", port, config))
	n := redisNode{address: devstack.Loopback(port), port: strconv.Itoa(port)}
	n.kill, n.Client = background(t, server, append([]string{file}, args...)...).Process.Kill, redisClient(t, "redis://"+n.address)
	testenv.Await(t, "Redis", func() bool { return n.Ping(t.Context()).Err() == nil })
	return n
}

// wantDelivery has a producer with only Redis enqueue on each queue. No other way can bring those jobs.
func wantDelivery(r *fault.Rig, server asynq.RedisConnOpt) {
	r.T.Helper()
	producer := asynq.NewClient(server)
	defer producer.Close()
	for _, name := range []string{"high", "normal", "low"} {
		task, err := producer.Enqueue(asynq.NewTask("sandtrail:job", []byte(`{"cmd": "true"}`)), asynq.Queue(name))
		testenv.Must(r.T, err)
		awaitSQL(r, "a job from the queue "+name, "SELECT FROM audit.jobs WHERE key = $1 AND priority = $2 AND status = 'succeeded'", task.ID, name)
	}
}

func redisOverTLS(t *testing.T) {
	certificate, key := testenv.Certificate(t, "127.0.0.1")
	port := fault.Port(t)
	node := startRedis(t, fmt.Sprintf("tls-port %d\ntls-cert-file %q\ntls-key-file %q\ntls-auth-clients no", port, certificate, key))

	// On a busy machine, loading the host's own certificates can take longer than a connection may.
	r := fault.Adopt(t, testenv.Database(t), "rediss://"+devstack.Loopback(port), patient, "SSL_CERT_DIR="+t.TempDir(), "SSL_CERT_FILE="+os.DevNull)
	if out := r.Run("worker", "run"); out.Code == 0 || !strings.Contains(out.Stderr, "certificate") {
		t.Errorf("with an unknown certificate: %+v", out)
	}
	r.Join("a", "1", "SSL_CERT_FILE="+certificate)
	wantDelivery(r, asynq.RedisClientOpt{Addr: node.address})
	if out := r.With("SSL_CERT_FILE="+certificate).OK("enqueue", "run", "--cmd", "echo hello"); out != "hello\n" {
		t.Errorf("the output is %q", out)
	}
}

func sentinelFailover(t *testing.T) {
	master := startRedis(t, "repl-diskless-sync-delay 0")
	replica := startRedis(t, "replicaof 127.0.0.1 "+master.port)
	testenv.Await(t, "the replica", func() bool {
		return replica.InfoMap(t.Context()).Item("Replication", "master_link_status") == "up"
	})
	sentinel := startRedis(t, "sentinel monitor main 127.0.0.1 "+master.port+" 1\nsentinel down-after-milliseconds main 2000\n"+
		"sentinel failover-timeout main 5000", "--sentinel")

	r := fault.Adopt(t, testenv.Database(t), "redis+sentinel://"+sentinel.address+"?master_name=main", patient)
	r.Join("a", "1")
	blocker := sleep(r, job.Job{}).up()
	queued := echoes(t, r.Client, 10, job.Job{})
	testenv.Must(t, master.kill())
	testenv.Await(t, "the failover", func() bool {
		return strings.Contains(fmt.Sprint(sentinel.Do(t.Context(), "sentinel", "get-master-addr-by-name", "main").Val()), replica.port)
	})
	blocker.cancel()
	wantEchoes(r, queued)
	wantEchoes(r, echoes(t, r.Client, 3, job.Job{}))
	wantDelivery(r, asynq.RedisClientOpt{Addr: replica.address})
	fault.CheckRecord(t, r.Store)
}

func redisCluster(t *testing.T) {
	const slots, size = 16384, 3
	var (
		nodes     []redisNode
		addresses []string
	)
	for i := range size {
		bus := fault.Port(t)
		n := startRedis(t, fmt.Sprint("cluster-enabled yes\ncluster-port ", bus))
		testenv.Must(t, n.ClusterAddSlotsRange(t.Context(), i*slots/size, (i+1)*slots/size-1).Err())
		for _, earlier := range nodes {
			testenv.Must(t, earlier.Do(t.Context(), "cluster", "meet", "127.0.0.1", n.port, bus).Err())
		}
		nodes, addresses = append(nodes, n), append(addresses, n.address)
	}
	for _, n := range nodes {
		testenv.Await(t, "the cluster", func() bool { return strings.Contains(n.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	}

	wantRefusal(t, "redis://"+addresses[0], "write its URL as redis+cluster://"+addresses[0])

	r := fault.Adopt(t, testenv.Database(t), "redis+cluster://"+addresses[0]+"?addr="+addresses[1], patient)
	w := r.Join("a", "1")
	wantDelivery(r, asynq.RedisClusterClientOpt{Addrs: addresses})
	wantEchoes(r, echoes(t, r.Client, 10, job.Job{}))
	sleep(r, job.Job{}).up().cancel()
	if strings.Contains(w.Stderr(), "CROSSSLOT") {
		t.Error(w.Stderr())
	}
}

// nodeCertificates reaches a Sentinel and a Cluster as localhost, and they name their nodes by address.
func nodeCertificates(t *testing.T) {
	var trusted []byte
	secured := func(host, config string, args ...string) (_ redisNode, port int) {
		certificate, key := testenv.Certificate(t, host)
		text, err := os.ReadFile(certificate)
		testenv.Must(t, err)
		port, trusted = fault.Port(t), append(trusted, text...)
		return startRedis(t, fmt.Sprintf("tls-port %d\ntls-cert-file %q\ntls-key-file %q\ntls-ca-cert-file %q\ntls-auth-clients no\n%s",
			port, certificate, key, writeFile(t, "trusted.pem", string(trusted)), config), args...), port
	}
	works := map[string]bool{}
	for _, host := range []string{"127.0.0.1", "localhost", "other.test"} {
		_, master := secured(host, "")
		_, sentinel := secured("localhost", fmt.Sprintf("tls-replication yes\nsentinel monitor main 127.0.0.1 %d 1", master), "--sentinel")
		works[fmt.Sprintf("rediss+sentinel://localhost:%d?master_name=main", sentinel)] = host != "other.test"
	}
	// The node that is asked first has no slots.
	bus := fault.Port(t)
	owner, _ := secured("127.0.0.1", fmt.Sprint("cluster-enabled yes\ntls-cluster yes\ncluster-port ", bus))
	testenv.Must(t, owner.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	first, port := secured("localhost", fmt.Sprint("cluster-enabled yes\ntls-cluster yes\ncluster-port ", fault.Port(t)))
	testenv.Must(t, owner.ConfigSet(t.Context(), "tls-ca-cert-file", writeFile(t, "trusted.pem", string(trusted))).Err())
	testenv.Must(t, first.Do(t.Context(), "cluster", "meet", "127.0.0.1", owner.port, bus).Err())
	for _, n := range []redisNode{owner, first} {
		testenv.Await(t, "the cluster", func() bool { return strings.Contains(n.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
	}
	works[fmt.Sprint("rediss+cluster://localhost:", port)] = true

	shell := testenv.NewShell(t, "SANDTRAIL_DATABASE_URL="+testenv.Database(t), "SSL_CERT_DIR="+t.TempDir(), "SSL_CERT_FILE="+writeFile(t, "trusted.pem", string(trusted)))
	for url, want := range works {
		if out := shell.With("SANDTRAIL_REDIS_URL="+url).Run("enqueue", "run", "--detach", "--cmd", "true"); (out.Code == 0) != want || !want && !strings.Contains(out.Stderr, "certificate") {
			t.Errorf("%s: got %+v", url, out)
		}
	}
}

// wantRefusal checks the URL as a starting worker does.
func wantRefusal(t *testing.T, url, want string) {
	t.Helper()
	q, err := queue.Open(url)
	if err == nil {
		defer q.Close()
		err = q.Check(t.Context())
	}
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
		t.Errorf("%s: got %v, want %q and no password", url, err, want)
	}
}

func wrongRedisURLs(t *testing.T) {
	plain, locked := startRedis(t, ""), startRedis(t, "")
	testenv.Must(t, locked.ConfigSet(t.Context(), "requirepass", "hunter2").Err())
	sentinel := startRedis(t, "sentinel monitor main 127.0.0.1 "+locked.port+" 1\nsentinel auth-pass main hunter2", "--sentinel")
	for url, want := range map[string]string{
		"redis://" + sentinel.address:                                 "is a Sentinel; write its URL as redis+sentinel://",
		"redis+sentinel://" + sentinel.address + "?master_name=other": "knows no master",
		"redis+sentinel://" + sentinel.address + "?master_name=main":  "the master's password goes in the parameter",
		"redis+sentinel://" + plain.address + "?master_name=main":     "leave +sentinel out",
		"redis+cluster://" + plain.address:                            "leave +cluster out",
		"rediss://" + plain.address:                                   "for a server without TLS",
		"redis-sentinel://" + sentinel.address:                        "must start with redis://",
		plain.address:                                                 "write it as redis://",
		"redis://:hunter#2@" + locked.address:                         "percent-encode",
		"redis://:#hunter2@" + locked.address:                         "percent-encode",
		"redis://:hunter3@" + locked.address:                          "refuses the connection",
	} {
		wantRefusal(t, url, want)
	}
}
