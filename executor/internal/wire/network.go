package wire

import "net/netip"

// Network has the guest answer DNS, and pass the connections to what it answered on to the worker.
type Network struct {
	// Credentials each get a listener at CredentialAddress of their index.
	Credentials []string
}

// CredentialAddress is where a job reaches its nth credential. The port is above those that the kernel hands out.
func CredentialAddress(n int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 1, byte(n + 1)}), 61080)
}

// Open is what a stream of the guest's is for. With no Port and no Credential it looks Name up: the worker answers with
// the ports that are allowed, each a big-endian uint16.
type Open struct {
	Name       string
	Port       uint16
	Credential string
}

// TimeWaitSysctl is set to 0 in a box's own network. Closed connections then leave nothing in the kernel, so the box can
// be used again.
const TimeWaitSysctl = "net/ipv4/tcp_max_tw_buckets"
