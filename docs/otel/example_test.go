// This recipe is a module of its own, so that gossiplimit does not depend on OpenTelemetry.
package otel_test

import (
	"context"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/gossiplimit/gossiplimit/node"
	"github.com/gossiplimit/gossiplimit/node/nodetest"
)

// traceDecision is a node.Config.OnDecision that adds each decision to the request's span.
func traceDecision(ctx context.Context, e node.Event) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(attribute.String("ratelimit.result", e.Reason.String()), attribute.String("ratelimit.client", e.Client))
	for _, r := range e.Refusals() {
		span.AddEvent("ratelimit.refused", trace.WithAttributes(
			attribute.String("limit", r.Limit), attribute.String("terms", r.Terms.String()),
			attribute.String("terms_from", r.From), attribute.Bool("shadow", r.Shadow)))
	}
}

func Example() {
	cluster, err := nodetest.Start(nodetest.Config{
		Policy: "limits: [{name: api, rate: 1/hour}]",
		Node:   node.Config{OnDecision: traceDecision},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	spans := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("example")
	for range 2 {
		ctx, span := tracer.Start(context.Background(), "GET /")
		if _, err := cluster.Node(0).Check(ctx, node.Request{Client: "acme"}); err != nil {
			fmt.Println(err)
		}
		span.End()
	}

	for _, span := range spans.Ended() {
		fmt.Println(span.Name(), text(span.Attributes()))
		for _, event := range span.Events() {
			fmt.Println(event.Name, text(event.Attributes))
		}
	}
	// Output:
	// GET / ratelimit.client=acme,ratelimit.result=allowed
	// GET / ratelimit.client=acme,ratelimit.result=limited
	// ratelimit.refused limit=api,shadow=false,terms=1/hour sliding-window,terms_from=limit
}

func text(attrs []attribute.KeyValue) string {
	set := attribute.NewSet(attrs...)
	return set.Encoded(attribute.DefaultEncoder())
}
