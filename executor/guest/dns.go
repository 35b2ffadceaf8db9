package guest

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

var errNoSuchName = errors.New("no such name")

// serveDNS returns once server is closed and every query has been answered.
func serveDNS(server *net.UDPConn, resolve func(name string) (netip.Addr, error)) {
	var answering sync.WaitGroup
	defer answering.Wait()
	lookups := make(chan struct{}, maxLookups)
	for {
		query := make([]byte, 1500)
		n, client, err := server.ReadFromUDPAddrPort(query)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			continue
		}
		lookups <- struct{}{}
		answering.Go(func() {
			defer func() { <-lookups }()
			if reply := answer(query[:n], resolve); reply != nil {
				_, _ = server.WriteToUDPAddrPort(reply, client)
			}
		})
	}
}

// answer returns nil for what is not a query. Names have only an IPv4 address, and no other record.
func answer(query []byte, resolve func(name string) (netip.Addr, error)) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	question, err := parser.Question()
	if err != nil {
		return nil
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	if question.Type == dnsmessage.TypeA {
		switch address, err := resolve(strings.TrimSuffix(question.Name.String(), ".")); {
		case errors.Is(err, errNoSuchName):
			reply.RCode = dnsmessage.RCodeNameError
		case err != nil:
			reply.RCode = dnsmessage.RCodeServerFailure
		default:
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: 60},
				Body:   &dnsmessage.AResource{A: address.As4()},
			}}
		}
	}
	packed, _ := reply.Pack()
	return packed
}
