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

// policy holds everything that a decision depends on. Its methods have no side effects.
type policy struct {
	// These are the operator's rules. An empty operatorAllow restricts nothing.
	operatorAllow, operatorDeny hostrule.List
	allowedRanges               []netip.Prefix

	// These are the job's rules. setting is the name by which reasons refer to allow. With anyName, neither allow list
	// applies.
	allow, deny hostrule.List
	setting     string
	anyName     bool
}

func (p policy) withAnyName() policy {
	p.anyName = true
	return p
}

// decideName decides whether a normalised name may be reached on a port.
func (p policy) decideName(name string, port uint16) verdict {
	if entry, found := p.operatorDeny.Match(name, port); found {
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
	if _, within := p.operatorAllow.Match(name, port); !within && !p.operatorAllow.Empty() {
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

// decideAddress decides whether an address that a name resolved to may be reached. hostAddresses are those of the
// worker's own host.
func (p policy) decideAddress(address netip.Addr, hostAddresses []netip.Addr) verdict {
	forms := []netip.Addr{embeddedIPv4(address), address.Unmap().WithZone("")}
	for _, form := range forms {
		if entry, found := p.operatorDeny.MatchAddress(form); found {
			return deny("it resolves to %s, and the operator denies %s", address, entry)
		}
		if entry, found := p.deny.MatchAddress(form); found {
			return deny("it resolves to %s, and network.deny has %s", address, entry)
		}
	}
	kind := kindOf(forms[0])
	if kind == "" && (slices.Contains(hostAddresses, forms[0]) || slices.Contains(hostAddresses, forms[1])) {
		kind = "an address of the worker's host"
	}
	switch at := slices.IndexFunc(p.allowedRanges, func(r netip.Prefix) bool { return r.Contains(forms[0]) }); {
	case kind == "":
		return allow("it is a public address")
	case at >= 0:
		return allow("netguard.allow_addresses has %s", p.allowedRanges[at])
	}
	return deny("it resolves to %s, %s, which only the operator can open (netguard.allow_addresses)", address, kind)
}

// decideHello requires the server name (SNI) in a TLS hello to match the name that was allowed. Otherwise a shared
// front end, such as a CDN, could route the connection to a host that is not allowed.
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
