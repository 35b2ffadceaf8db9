package worker

import (
	"regexp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandtrail/sandtrail/executor"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/netguard"
)

// workspaceNetwork is the executor.Egress of a workspace. The box does not tell which process makes a connection, so
// each is made for, and recorded with, the latest job to start of those that are running, or else the latest of all.
type workspaceNetwork struct {
	// secrets matches those that the workspace has seen.
	secrets atomic.Pointer[regexp.Regexp]
	closing sync.WaitGroup

	mu sync.Mutex
	// jobs is in order of start. One that has ended stays while it is the last of those, or has connections open.
	jobs []*jobNetwork
	// last is the recorder of the latest job, whether or not that had a network.
	last *lateRecorder
}

// jobNetwork is the network of one attempt in a workspace.
type jobNetwork struct {
	log  *networkLog
	late *lateRecorder
	// hosts outlives the attempt, and brokers, which serves its credentials, does not.
	hosts, brokers *netguard.Egress
	credentials    []string

	// The workspaceNetwork's mutex guards these.
	running     bool
	connections int
}

// add makes a job's network the workspace's. When the job ends, finish ends the network too unless it is lasting.
func (n *workspaceNetwork) add(j *jobNetwork, lasting bool) (finish func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	j.running, n.jobs = true, append(n.jobs, j)
	return func() {
		if j.brokers.Close(); !lasting {
			j.hosts.Close()
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		if j.running = false; !lasting {
			n.jobs = slices.DeleteFunc(n.jobs, func(other *jobNetwork) bool { return other == j })
		}
		n.prune()
	}
}

// prune closes the networks that are of no more use. The mutex must be held.
func (n *workspaceNetwork) prune() {
	var last *jobNetwork
	for _, j := range n.jobs {
		if !j.running {
			last = j
		}
	}
	n.jobs = slices.DeleteFunc(n.jobs, func(j *jobNetwork) bool {
		unused := !j.running && j.connections == 0 && j != last
		if unused {
			n.closing.Go(j.close)
		}
		return unused
	})
}

func (j *jobNetwork) close() {
	j.hosts.Close()
	j.log.Close()
	j.late.flush()
}

// use passes work the network that matches, unless there is none or what it does could not be recorded.
func (n *workspaceNetwork) use(matches func(*jobNetwork) bool, work func(*jobNetwork)) {
	n.mu.Lock()
	var chosen *jobNetwork
	for _, j := range n.jobs {
		if matches(j) && (chosen == nil || j.running || !chosen.running) {
			chosen = j
		}
	}
	if chosen == nil || !chosen.late.canRecord() {
		n.mu.Unlock()
		return
	}
	chosen.connections++
	n.mu.Unlock()
	work(chosen)
	n.mu.Lock()
	defer n.mu.Unlock()
	chosen.connections--
	n.prune()
}

func anyNetwork(*jobNetwork) bool { return true }

func (n *workspaceNetwork) Ports(name string) (ports []uint16) {
	n.use(anyNetwork, func(j *jobNetwork) { ports = j.hosts.Ports(name) })
	return ports
}

func (n *workspaceNetwork) Carry(conn executor.Conn, name string, port uint16) {
	n.use(anyNetwork, func(j *jobNetwork) { j.hosts.Carry(conn, name, port) })
}

func (n *workspaceNetwork) Broker(conn executor.Conn, credential string) {
	n.use(func(j *jobNetwork) bool { return j.running && slices.Contains(j.credentials, credential) },
		func(j *jobNetwork) { j.brokers.Broker(conn, credential) })
}

func (n *workspaceNetwork) noteJob(late *lateRecorder) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.last = late
}

// close returns once every connection has ended and is on the record, with the system calls that were denied since
// the last job. No job may be running.
func (n *workspaceNetwork) close(denials []job.SecurityEvent) {
	n.mu.Lock()
	jobs, last := n.jobs, n.last
	n.jobs = nil
	n.mu.Unlock()
	for _, j := range jobs {
		j.close()
	}
	if n.closing.Wait(); last != nil && len(denials) > 0 {
		for _, event := range denials {
			last.Security(event)
		}
		last.flush()
	}
}
