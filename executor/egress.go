package executor

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/job"
)

// Conn is a program's end of a connection.
type Conn = interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Egress decides on a job's connections and carries them. All that it is given comes from the box.
type Egress interface {
	// Ports returns those on which a name may be reached. With none, the name does not resolve.
	Ports(name string) []uint16
	// Carry and Broker return when the connection has ended.
	Carry(conn Conn, name string, port uint16)
	Broker(conn Conn, credential string)
}

// Credential is one that an Egress brokers, and the variable that gives the job its local base URL.
type Credential struct{ Name, Variable string }

// connect gives a box its way out, or with nil takes it away.
func (b *box) connect(egress Egress, credentials []Credential) {
	b.mu.Lock()
	b.egress = egress
	b.mu.Unlock()
	if egress != nil {
		var request wire.Network
		for _, c := range credentials {
			request.Credentials = append(request.Credentials, c.Name)
		}
		b.out.Queue(wire.Encode(wire.KindNetwork, request))
	}
}

func (b *box) serve(stream *wire.Stream, request wire.Open) {
	b.mu.Lock()
	egress := b.egress
	b.mu.Unlock()
	switch {
	case egress == nil:
	case request.Credential != "":
		egress.Broker(stream, request.Credential)
	case request.Port != 0:
		egress.Carry(stream, request.Name, request.Port)
	default:
		var answer []byte
		for _, port := range egress.Ports(request.Name) {
			answer = binary.BigEndian.AppendUint16(answer, port)
		}
		if _, err := stream.Write(answer); err == nil {
			_ = stream.CloseWrite()
		}
	}
}

// networkEnv holds each credential's base URL in its own variable, and all as NAME=URL words in another.
func (t Task) networkEnv() (env []string) {
	var all []string
	for i, c := range t.Credentials {
		base := "http://" + wire.CredentialAddress(i).String()
		env, all = append(env, c.Variable+"="+base), append(all, c.Name+"="+base)
	}
	if all != nil {
		env = append(env, "SANDTRAIL_CREDENTIALS="+strings.Join(all, " "))
	}
	return env
}

// confines tells an agent, in words, what it can and cannot do.
func (t Task) confines() string {
	var note strings.Builder
	fmt.Fprintf(&note, "You are running unattended in a sandbox, and nobody can answer questions. You are not root. "+
		"Only %s and /tmp can be written, and %[1]s holds %v. You have %v in all, %v of memory and %d processes. ",
		wire.Sandbox, t.Limits.Disk, t.Limits.Wall, t.Limits.Memory, t.Limits.Processes)
	switch network := t.Job.Network; network.Mode {
	case job.NetworkFiltered:
		fmt.Fprintf(&note, "The network reaches only these hosts, by name, on ports 80 and 443 unless another is given: %s. ", strings.Join(network.Allow, ", "))
		if len(network.Deny) > 0 {
			fmt.Fprintf(&note, "It never reaches %s. ", strings.Join(network.Deny, ", "))
		}
		note.WriteString("Any other name fails to resolve and is recorded; say what you needed instead of trying ways around it. ")
	case job.NetworkHost:
	default:
		note.WriteString("Your commands have no network, so you cannot download or install anything. ")
	}
	if len(t.Job.Outputs) > 0 {
		fmt.Fprintf(&note, "Your last message is returned, with the files under %s that match: %s.", wire.Sandbox, strings.Join(t.Job.Outputs, ", "))
	} else {
		note.WriteString("Only your last message is returned.")
	}
	return note.String()
}
