package guest

import (
	"net"

	"github.com/sandtrail/sandtrail/executor/internal/wire"
	"github.com/sandtrail/sandtrail/internal/lib/tunnel"
	"github.com/sandtrail/sandtrail/internal/lib/wscall"
)

// serveStream handles a stream that the worker has opened. Unless it is closed for writing, the worker sees a reset.
func (g *guest) serveStream(stream *tunnel.Stream, purpose []byte) {
	var err error
	switch service := wire.Service(purpose); service {
	case wire.ServiceSession:
		g.serveSession(stream)
	case wire.ServiceCall:
		err = g.serveCall(stream)
	case wire.ServiceCount, wire.ServiceKill:
		var answer byte
		if g.trees.reap() {
			answer = 1
		}
		if service == wire.ServiceKill {
			g.trees.killAll()
		}
		_, err = stream.Write([]byte{answer})
	case wire.ServiceScan, wire.ServiceFetch, wire.ServiceRestore:
		err = g.files.ServeSnapshot(service, stream)
	}
	if err == nil {
		_ = stream.CloseWrite()
	}
}

func (g *guest) serveCall(stream *tunnel.Stream) error {
	request, err := wscall.Receive[wscall.Request](stream)
	switch {
	case err != nil:
		return err
	case request.Op == wscall.Measure:
		return wscall.Send(stream, wscall.Reply{Usage: measureUsage()})
	case request.Op != wscall.Dial:
		return g.files.Serve(request, stream)
	}
	for _, host := range []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback} {
		if conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: host, Port: int(request.Port)}); err == nil {
			defer conn.Close()
			if err := wscall.Send(stream, wscall.Reply{}); err != nil {
				return err
			}
			join(conn, stream)
			return nil
		}
	}
	return wscall.Send(stream, wscall.Reply{Error: wscall.Errorf(wscall.Failed, "nothing listens on port %d in the workspace", request.Port)})
}
