package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/sandtrail/sandtrail/internal/cli"
	"github.com/sandtrail/sandtrail/internal/settings"
)

// flushTimeout is how long a collector may hold up the program's exit.
const flushTimeout = 5 * time.Second

// startTracing has this process send its spans to the collector that OpenTelemetry's variables name. Without one, the
// tracer is nil. stop sends the last spans.
func startTracing(ctx context.Context, s *settings.Settings, service string) (_ trace.Tracer, stop func(), err error) {
	endpoint := otlpVariable("ENDPOINT")
	if endpoint == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil, func() {}, nil
	}
	// These variables are often set for a whole cluster, so they are no reason not to start.
	if parsed, _ := url.Parse(endpoint); parsed == nil || parsed.Scheme != "http" && parsed.Scheme != "https" || otlpVariable("PROTOCOL") == "grpc" {
		s.Logger().Warn("no traces are sent; OTEL_EXPORTER_OTLP_ENDPOINT must be like http://collector:4318, and the protocol http/protobuf")
		return nil, func() {}, nil
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("read the OTEL_EXPORTER_OTLP_* variables: %w", err)
	}
	source, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", cli.Version())),
		resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("read OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	logger, provider := s.Logger(), sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(source))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("some spans were not sent", "error", err) }))
	otel.SetTracerProvider(provider)
	return provider.Tracer("github.com/sandtrail/sandtrail/worker"), func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

func otlpVariable(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}
