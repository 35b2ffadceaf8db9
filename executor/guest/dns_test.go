package guest

import (
	"net/netip"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func FuzzDNS(f *testing.F) {
	for _, name := range []string{"allowed.test.", "other.test."} {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA, dnsmessage.TypeTXT} {
			query, _ := (&dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}).Pack()
			f.Add(query)
		}
	}
	f.Fuzz(func(t *testing.T, query []byte) {
		packed := answer(query, func(name string) (netip.Addr, error) {
			if name != "allowed.test" {
				return netip.Addr{}, errNoSuchName
			}
			return netip.MustParseAddr("127.64.0.1"), nil
		})
		if packed == nil {
			return
		}
		var reply dnsmessage.Message
		if err := reply.Unpack(packed); err != nil {
			t.Fatal(err)
		}
		asked := reply.Questions[0]
		if want := asked.Name.String() == "allowed.test." && asked.Type == dnsmessage.TypeA; !reply.Response || (len(reply.Answers) == 1) != want {
			t.Errorf("got %v", reply.GoString())
		}
	})
}
