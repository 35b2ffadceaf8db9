// Package traceparent carries a trace from one process to the next, as the text of W3C's header of that name.
package traceparent

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
)

// Header is its name in HTTP requests and in asynq's tasks.
const Header = "traceparent"

// Of returns the text for ctx's span, or "" if it has none.
func Of(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[Header]
}

// With returns a context whose spans are children of the one that text names. As the standard asks, it ignores a text
// that is not valid.
func With(ctx context.Context, text string) context.Context {
	if text == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{Header: text})
}
