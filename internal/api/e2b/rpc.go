package e2b

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"connectrpc.com/connect"
)

// keepAliveInterval is below the minute after which proxies commonly close a quiet stream.
const keepAliveInterval = 20 * time.Second

// jsonCodec reads and writes plain structs, whose tags follow Protobuf's JSON mapping. E2B's clients use no other codec.
type jsonCodec struct{ name string }

func (c jsonCodec) Name() string                        { return c.name }
func (jsonCodec) Marshal(message any) ([]byte, error)   { return json.Marshal(message) }
func (jsonCodec) Unmarshal(data []byte, into any) error { return decode(data, into) }

// binaryCodec takes the place of Connect's own, which needs generated types.
type binaryCodec struct{}

var errBinary = unsupported("binary Protobuf", "use Connect's JSON codec")

func (binaryCodec) Name() string                { return "proto" }
func (binaryCodec) Marshal(any) ([]byte, error) { return nil, errBinary }
func (binaryCodec) Unmarshal([]byte, any) error { return errBinary }

var rpcOptions = connect.WithHandlerOptions(
	connect.WithCodec(jsonCodec{"json"}), connect.WithCodec(jsonCodec{"json; charset=utf-8"}), connect.WithCodec(binaryCodec{}),
	connect.WithReadMaxBytes(maxMessage), connect.WithCompression("gzip", nil, nil),
)

// empty is a message without fields.
type empty struct{}

var codeOfStatus = map[int]connect.Code{
	http.StatusBadRequest: connect.CodeInvalidArgument, http.StatusUnauthorized: connect.CodeUnauthenticated,
	http.StatusForbidden: connect.CodePermissionDenied, http.StatusNotFound: connect.CodeNotFound, http.StatusConflict: connect.CodeFailedPrecondition,
	http.StatusTooManyRequests: connect.CodeResourceExhausted, http.StatusInsufficientStorage: connect.CodeFailedPrecondition,
	http.StatusBadGateway: connect.CodeUnavailable, http.StatusServiceUnavailable: connect.CodeUnavailable,
}

// serveRPC runs a procedure under the API's limits, and gives its error one of Connect's codes.
func serveRPC(ctx context.Context, work func(context.Context, *call) error) error {
	c := callOf(ctx)
	err := c.LongRunning(ctx, func(ctx context.Context) error { return work(ctx, c) })
	if _, coded := errors.AsType[*connect.Error](err); coded || err == nil {
		return err
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	explained := c.Explain(err)
	code, known := codeOfStatus[explained.Status]
	if !known {
		code = connect.CodeInternal
	}
	return connect.NewError(code, explained)
}

func unary[Request, Response any](routes *http.ServeMux, procedure string, serve func(context.Context, *call, *Request) (Response, error)) {
	routes.Handle(procedure, connect.NewUnaryHandlerSimple(procedure, func(ctx context.Context, request *Request) (*Response, error) {
		var response Response
		return &response, serveRPC(ctx, func(ctx context.Context, c *call) (err error) {
			response, err = serve(ctx, c, request)
			return err
		})
	}, rpcOptions))
}

// serverStream registers a procedure that answers with a stream. After its first message, keepAlive is sent periodically.
func serverStream[Request, Response any](routes *http.ServeMux, procedure string, keepAlive Response,
	serve func(ctx context.Context, c *call, request *Request, send func(Response) error) error,
) {
	routes.Handle(procedure, connect.NewServerStreamHandlerSimple(procedure, func(ctx context.Context, request *Request, stream *connect.ServerStream[Response]) error {
		var (
			sending sync.Mutex
			begun   bool
			ticking sync.WaitGroup
		)
		defer ticking.Wait()
		ticks, stop := context.WithCancel(ctx)
		defer stop()
		ticking.Go(func() {
			for sleep(ticks, keepAliveInterval) == nil {
				if sending.Lock(); begun {
					_ = stream.Send(&keepAlive) // A failure ends ctx.
				}
				sending.Unlock()
			}
		})
		return serveRPC(ctx, func(ctx context.Context, c *call) error {
			return serve(ctx, c, request, func(response Response) error {
				sending.Lock()
				defer sending.Unlock()
				begun = true
				return stream.Send(&response)
			})
		})
	}, rpcOptions))
}
