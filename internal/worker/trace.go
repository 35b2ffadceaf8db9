package worker

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandtrail/sandtrail/internal/lib/traceparent"
	"github.com/sandtrail/sandtrail/job"
	"github.com/sandtrail/sandtrail/store"
)

// traceAttempt sends the spans of an attempt that has just been closed: one from the job's submission until now, with a
// child for each stage. They hold no content of the job's, so erasure has nothing to reach.
func (w *Worker) traceAttempt(ctx context.Context, a *store.Attempt, began, ran time.Time, last store.Report, recorded bool) {
	if w.Tracer == nil {
		return
	}
	submitted, now := began.Add(-a.Waited), time.Now()
	ctx, whole := w.Tracer.Start(traceparent.With(ctx, a.TraceParent), "job",
		trace.WithTimestamp(submitted), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(
			attribute.Stringer("sandtrail.job.id", a.ID), attribute.Int("sandtrail.attempt", a.Number), attribute.String("sandtrail.tenant", a.Tenant),
			attribute.String("sandtrail.host", w.Host), attribute.String("sandtrail.backend", a.Backend)))
	defer whole.End(trace.WithTimestamp(now))
	for _, stage := range []struct {
		name     string
		from, to time.Time
	}{{"wait", submitted, began}, {"run", began, ran}, {"commit", ran, now}} {
		_, span := w.Tracer.Start(ctx, stage.name, trace.WithTimestamp(stage.from))
		span.End(trace.WithTimestamp(stage.to))
	}
	if !recorded || last.Outcome == nil {
		whole.SetStatus(codes.Error, "the attempt was lost")
		return
	}
	// A program's failure is a result, and only ours is an error.
	if whole.SetAttributes(attribute.String("sandtrail.status", string(last.Outcome.Status))); last.Outcome.Status == job.Error {
		whole.SetStatus(codes.Error, "")
	}
}
