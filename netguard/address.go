package netguard

import "net/netip"

// specialRanges lists the ranges that are not the public internet, the narrowest first. The source is IANA's
// registries of special-purpose addresses.
var specialRanges = func() (ranges []specialRange) {
	for _, class := range []struct {
		kind  string
		cidrs []string
	}{
		{"a cloud's metadata address", []string{"169.254.169.254/32", "168.63.129.16/32", "100.100.100.200/32", "fd00:ec2::254/128"}},
		{"a loopback address", []string{"127.0.0.0/8", "::1/128"}},
		{"a private address", []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"}},
		{"a link-local address", []string{"169.254.0.0/16", "fe80::/10"}},
		{"a shared address", []string{"100.64.0.0/10"}},
		{"a reserved address", []string{
			"0.0.0.0/8", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
			"2001::/23", "2001:db8::/32", "3fff::/20",
			// All of IPv6 but 2000::/3.
			"::/3", "4000::/2", "8000::/1",
		}},
	} {
		for _, cidr := range class.cidrs {
			ranges = append(ranges, specialRange{netip.MustParsePrefix(cidr), class.kind})
		}
	}
	return ranges
}()

type specialRange struct {
	netip.Prefix
	kind string
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

// embeddedIPv4 returns the IPv4 address that an IPv6 one leads to, or else the address itself.
func embeddedIPv4(address netip.Addr) netip.Addr {
	address = address.Unmap().WithZone("")
	switch raw := address.As16(); {
	case nat64.Contains(address):
		return netip.AddrFrom4([4]byte(raw[12:]))
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(raw[2:6]))
	}
	return address
}

// kindOf says what an unwrapped address is, or "" if it is public.
func kindOf(address netip.Addr) string {
	if !address.IsValid() {
		return "not an address"
	}
	for _, r := range specialRanges {
		if r.Contains(address) {
			return r.kind
		}
	}
	return ""
}
