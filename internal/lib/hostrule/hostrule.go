// Package hostrule reads the entries of allow and deny lists. Package job checks them with it and package
// netguard enforces them with it, so the two cannot disagree.
package hostrule

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// anyName is the entry that covers every name.
const anyName = "*"

// IsAnyName reports whether an entry covers every name, on some ports or all.
func IsAnyName(entry string) bool {
	name, _, _ := strings.Cut(strings.TrimSpace(entry), ":")
	return name == anyName
}

// webPorts are what an entry of an allow list means if it names none.
var webPorts = []uint16{80, 443}

var (
	toASCII  = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	hostName = regexp.MustCompile(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`)
	// Some resolvers read a name that ends in a number as an address, such as 127.1 or 0x7f000001.
	numeric = regexp.MustCompile(`(^|\.)(\d+|0x[0-9a-f]*)$`)
)

// Normalise returns a host name in lower-case ASCII without a trailing dot, or an error if it is not a valid name.
func Normalise(name string) (string, error) {
	const maxNameLength = 253
	if len(name) > 4*maxNameLength {
		return "", errors.New("is too long for a host's name")
	}
	ascii, err := toASCII.ToASCII(name)
	switch ascii = strings.TrimSuffix(ascii, "."); {
	case err != nil || len(ascii) > maxNameLength || !hostName.MatchString(ascii):
		return "", errors.New("is not a host's name")
	case numeric.MatchString(ascii):
		return "", errors.New("is an address, and only names can be reached")
	}
	return ascii, nil
}

// rule is one entry of a list: a name, anyName, a suffix with its leading dot, or a range of addresses. If ports is nil, it
// covers every port.
type rule struct {
	text, name string
	ports      []uint16
	addresses  netip.Prefix
}

// List is a parsed list. The zero value matches nothing.
type List struct{ rules []rule }

// Error says which entry of a list is wrong.
type Error struct {
	Index  int
	Reason string
}

func (e *Error) Error() string { return e.Reason }

// ParseAllow reads names, *.suffixes and *. One without a port means 80 and 443.
func ParseAllow(entries []string) (List, error) { return parse(entries, webPorts) }

// ParseDeny reads names, *.suffixes, addresses and CIDRs. One without a port means all.
func ParseDeny(entries []string) (List, error) { return parse(entries, nil) }

func parse(entries []string, defaultPorts []uint16) (List, error) {
	var list List
	for i, entry := range entries {
		r := rule{text: strings.TrimSpace(entry), ports: defaultPorts}
		var err error
		if r.addresses, err = ParseRange(r.text); err == nil && defaultPorts != nil {
			err = errors.New("is an address, and only names can be allowed")
		} else if err != nil {
			err = r.parseName()
		}
		if err != nil {
			return List{}, &Error{i, fmt.Sprintf("%.80q %v; write NAME, *.SUFFIX or *, with perhaps :PORT", entry, err)}
		}
		list.rules = append(list.rules, r)
	}
	return list, nil
}

func (r *rule) parseName() error {
	if strings.Contains(r.text, "/") {
		return errors.New("has a scheme or a path")
	}
	name, port, hasPort := strings.Cut(r.text, ":")
	if hasPort {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return errors.New("has no port from 1 to 65535 after its colon")
		}
		r.ports = []uint16{uint16(number)}
	}
	if name == anyName {
		r.name = anyName
		return nil
	}
	name, wildcard := strings.CutPrefix(name, "*.")
	normal, err := Normalise(name)
	if r.name = normal; wildcard {
		r.name = "." + normal
	}
	return err
}

// ParseRange reads a CIDR, or one address. An IPv4 range that is written as IPv6 comes back as IPv4.
func ParseRange(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	if address, err := netip.ParseAddr(text); err == nil {
		text = fmt.Sprintf("%s/%d", address, address.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%.80q is neither an address nor a CIDR", text)
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), nil
}

func (r rule) covers(name string) bool {
	return r.name == anyName || r.name != "" && (name == r.name || (r.name[0] == '.' && strings.HasSuffix(name, r.name)))
}

// Empty reports whether the list has no entry.
func (l List) Empty() bool { return len(l.rules) == 0 }

// Match returns the first entry that covers a normalised name on a port.
func (l List) Match(name string, port uint16) (entry string, found bool) {
	for _, r := range l.rules {
		if r.covers(name) && (r.ports == nil || slices.Contains(r.ports, port)) {
			return r.text, true
		}
	}
	return "", false
}

// MatchAddress returns the first entry whose range holds an address.
func (l List) MatchAddress(address netip.Addr) (entry string, found bool) {
	for _, r := range l.rules {
		if r.addresses.Contains(address) {
			return r.text, true
		}
	}
	return "", false
}

// Ports returns, in order, the ports that an allow list gives a normalised name.
func (l List) Ports(name string) (ports []uint16) {
	for _, r := range l.rules {
		if r.covers(name) {
			ports = append(ports, r.ports...)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Exceeds returns the first entry of an allow list that allows something which another does not.
func (l List) Exceeds(other List) (entry string, found bool) {
	for _, r := range l.rules {
		// A suffix starts with its dot, so only a suffix of its own covers it.
		if slices.ContainsFunc(r.ports, func(port uint16) bool { return !slices.Contains(other.Ports(r.name), port) }) {
			return r.text, true
		}
	}
	return "", false
}
