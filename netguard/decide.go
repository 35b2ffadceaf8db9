package netguard

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
)

// verdict is an answer and its reason. The zero value denies.
type verdict struct {
	allowed bool
	reason  string
}

func allow(format string, args ...any) verdict { return verdict{true, fmt.Sprintf(format, args...)} }
func deny(format string, args ...any) verdict  { return verdict{false, fmt.Sprintf(format, args...)} }

// policy is all that a decision rests on. Its methods do nothing but decide.
type policy struct {
	// The operator's part. An empty ceiling bounds nothing.
	ceiling, banned hostrule.List
	opened          []netip.Prefix

	// allow is the list that setting names. With anyName there is none, and no ceiling either.
	allow, deny hostrule.List
	setting     string
	anyName     bool
}

// decideName takes a normalised name.
func (p policy) decideName(name string, port uint16) verdict {
	if entry, found := p.banned.Match(name, port); found {
		return deny("the operator denies %s", entry)
	}
	if entry, found := p.deny.Match(name, port); found {
		return deny("network.deny has %s", entry)
	}
	if p.anyName {
		return allow("the operator does not deny it")
	}
	entry, found := p.allow.Match(name, port)
	if !found {
		return deny("%s does not list %s:%d", p.setting, name, port)
	}
	if _, within := p.ceiling.Match(name, port); !within && !p.ceiling.Empty() {
		return deny("the operator's netguard.allow does not cover %s:%d, so no job can reach it", name, port)
	}
	return allow("%s has %s", p.setting, entry)
}

// decideLookup returns the ports on which a name may be reached. If there are none, the verdict says why.
func (p policy) decideLookup(name string) (ports []uint16, refusal verdict) {
	refusal = deny("%s does not list %s; use a host that it lists, or submit the job with this one added", p.setting, name)
	for _, port := range p.allow.Ports(name) {
		if v := p.decideName(name, port); v.allowed {
			ports = append(ports, port)
		} else {
			refusal = v
		}
	}
	return ports, refusal
}

// decideAddress judges an address that a name resolved to. own holds the host's addresses.
func (p policy) decideAddress(address netip.Addr, own []netip.Addr) verdict {
	forms := []netip.Addr{unwrap(address), address.Unmap().WithZone("")}
	for _, form := range forms {
		if entry, found := p.banned.MatchAddress(form); found {
			return deny("it resolves to %s, and the operator denies %s", address, entry)
		}
		if entry, found := p.deny.MatchAddress(form); found {
			return deny("it resolves to %s, and network.deny has %s", address, entry)
		}
	}
	kind := kindOf(forms[0])
	if kind == "" && (slices.Contains(own, forms[0]) || slices.Contains(own, forms[1])) {
		kind = "an address of the worker's host"
	}
	switch at := slices.IndexFunc(p.opened, func(r netip.Prefix) bool { return r.Contains(forms[0]) }); {
	case kind == "":
		return allow("it is a public address")
	case at >= 0:
		return allow("netguard.allow_addresses has %s", p.opened[at])
	}
	return deny("it resolves to %s, %s, which only the operator can open (netguard.allow_addresses)", address, kind)
}

// decideHello judges the server's name that a TLS client asked for. Another name could lead a shared
// front end to a host that is not allowed.
func decideHello(name, serverName string, isTLS bool) verdict {
	switch normal, err := hostrule.Normalise(serverName); {
	case !isTLS:
		return deny("the port is for TLS, and the connection did not begin with a TLS hello")
	case serverName == "":
		return deny("its TLS hello names no server; connect by name, with SNI")
	case err != nil || normal != name:
		return deny("its TLS hello names another server, %.300q", serverName)
	}
	return allow("its TLS hello names it")
}
