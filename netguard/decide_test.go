package netguard

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/sandtrail/sandtrail/internal/lib/hostrule"
)

func policyOf(t testing.TB, config Config, allow, deny string) policy {
	t.Helper()
	guard, err := New(config)
	must(t, err)
	gate, err := guard.Begin(nil).NewEgress(Rules{Allow: strings.Fields(allow), Deny: strings.Fields(deny), Setting: "network.allow"})
	must(t, err)
	defer gate.Close()
	return gate.policy
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNames(t *testing.T) {
	p := policyOf(t, Config{Allow: []string{"*.example", "example", "db.example:5432"}, Deny: []string{"banned.a.example"}},
		"A.Example. *.a.example db.example:5432 db.example:22 bücher.example other.test", "no.a.example *.no.a.example half.a.example:80")
	for _, c := range []struct {
		name    string
		port    uint16
		allowed bool
		reason  string
	}{
		{"a.example", 443, true, "network.allow has A.Example."},
		{"X.Y.a.EXAMPLE.", 80, true, "*.a.example"},
		{"BÜCHER.example", 443, true, "bücher.example"},
		{"xn--bcher-kva.example", 443, true, "bücher.example"},
		{"db.example", 5432, true, "db.example:5432"},
		{"half.a.example", 443, true, "*.a.example"},
		{"a.example", 22, false, "does not list a.example:22"},
		{"xa.example", 443, false, "does not list"},
		{"a.example.evil.test", 443, false, "does not list"},
		{"db.example", 443, false, "does not list"},
		{"no.a.example", 443, false, "network.deny has no.a.example"},
		{"x.no.a.example", 443, false, "network.deny has *.no.a.example"},
		{"half.a.example", 80, false, "network.deny"},
		{"banned.a.example", 443, false, "the operator denies"},
		{"other.test", 443, false, "netguard.allow does not cover"},
		{"db.example", 22, false, "netguard.allow does not cover"},
	} {
		name, err := hostrule.Normalise(c.name)
		must(t, err)
		ports, _ := p.decideLookup(name)
		if v := p.decideName(name, c.port); v.allowed != c.allowed || !strings.Contains(v.reason, c.reason) || slices.Contains(ports, c.port) != c.allowed {
			t.Errorf("%s:%d: got %+v and the ports %v", c.name, c.port, v, ports)
		}
	}
	if policyOf(t, Config{}, "*.a.example", "").decideName("a.example", 443).allowed {
		t.Error("a wildcard matched its bare suffix")
	}
}

func TestBadRulesAreErrors(t *testing.T) {
	for _, rule := range []string{
		"", "**", "*.", "*a.example", "a.*.example", "https://a.example", "a.example/x", "a.example:", "a.example:0", "a.example:65536",
		"a.example:*", "a..example", "a example", "a.example\x00", "127.1", "0x7f000001", "2130706433", "10.0.0.0/33", "1.2.3.4:80",
	} {
		for _, config := range []Config{{Allow: []string{rule}}, {Deny: []string{rule}}, {AllowAddresses: []string{rule}}, {Hosts: []string{rule}}} {
			if _, err := New(config); err == nil {
				t.Errorf("%+v was accepted", config)
			}
		}
	}
	if _, err := New(Config{Allow: []string{"10.0.0.0/8"}}); err == nil {
		t.Error("an allow list took a range")
	}
}

func TestAddresses(t *testing.T) {
	p := policyOf(t, Config{AllowAddresses: []string{"10.1.0.0/16"}, Deny: []string{"9.9.9.9"}}, "a.example", "10.1.2.0/24 ::ffff:8.8.4.0/120")
	own := []netip.Addr{netip.MustParseAddr("93.184.216.34")}
	for reason, addresses := range map[string]string{
		"public":              "8.8.8.8 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808 172.32.0.1 100.128.0.1",
		"allow_addresses has": "10.1.3.4 ::ffff:10.1.3.4",
		"loopback":            "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
		"private":             "10.0.0.1 172.31.255.255 192.168.1.1 fd12::1",
		"metadata":            "169.254.169.254 168.63.129.16 fd00:ec2::254 64:ff9b::a9fe:a9fe",
		"link-local":          "169.254.1.1 fe80::1%eth0",
		"shared":              "100.64.0.1",
		"reserved":            "0.0.0.0 :: ::7f00:1 224.0.0.1 255.255.255.255 198.18.0.1 ff02::1 2001::1 2001:db8::1 64:ff9b:1::1 fec0::1",
		"worker's host":       "93.184.216.34 ::ffff:93.184.216.34",
		"operator denies":     "9.9.9.9 2002:909:909::",
		"network.deny":        "10.1.2.3 8.8.4.4",
	} {
		for address := range strings.FieldsSeq(addresses) {
			v := p.decideAddress(netip.MustParseAddr(address), own)
			if v.allowed != (reason == "public" || reason == "allow_addresses has") || !strings.Contains(v.reason, reason) {
				t.Errorf("%s: got %+v, want %s", address, v, reason)
			}
		}
	}
}

func TestWrappingChangesNoAnswer(t *testing.T) {
	p, random := policyOf(t, Config{}, "a.example", "64.0.0.0/3"), rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		n := random.Uint32()
		a, b, c, d := byte(n>>24), byte(n>>16), byte(n>>8), byte(n)
		plain := netip.AddrFrom4([4]byte{a, b, c, d})
		want := p.decideAddress(plain, nil).allowed
		if want && (!plain.IsGlobalUnicast() || plain.IsPrivate()) {
			t.Fatalf("%s was allowed", plain)
		}
		for _, wrapped := range [][16]byte{plain.As16(), {0, 0x64, 0xff, 0x9b, 12: a, b, c, d}, {0x20, 2, a, b, c, d, 15: 1}} {
			if p.decideAddress(netip.AddrFrom16(wrapped), nil).allowed != want {
				t.Fatalf("%s and %s differ", plain, netip.AddrFrom16(wrapped))
			}
		}
	}
}

func FuzzName(f *testing.F) {
	p := policyOf(f, Config{}, "*.a.example", "no.a.example")
	for _, seed := range []string{"x.a.example", "NO.a.example.", "x。a。example", "ｎｏ.a.example", "\xff.a.example", "1.2.3.4"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, err := hostrule.Normalise(text)
		if err != nil {
			return
		}
		again, _ := hostrule.Normalise(name)
		want := strings.HasSuffix(name, ".a.example") && name != "no.a.example"
		if printable(name) != name || (again != name && again != "") || p.decideName(name, 443).allowed != want {
			t.Errorf("%q became %q, and then %q", text, name, again)
		}
	})
}
