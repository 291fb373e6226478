"""Sends one trace through the OpenTelemetry SDK, with every setting at its default."""

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


def nanos(seconds):
    return (1_798_761_600 + seconds) * 10**9


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("test")
agent = tracer.start_span("agent", start_time=nanos(0))
for name, start, end, failed in [
    ("call", 0, 4, False),
    ("call", 0, 4, False),
    ("save", 5, 6, True),
    ("save", 7, 8, False),
]:
    span = tracer.start_span(name, trace.set_span_in_context(agent), start_time=nanos(start))
    span.set_attribute("gen_ai.usage.input_tokens", 100)
    if failed:
        span.record_exception(TimeoutError("too slow"))
        span.set_status(trace.StatusCode.ERROR)
    span.end(nanos(end))
agent.end(nanos(9))
provider.shutdown()
