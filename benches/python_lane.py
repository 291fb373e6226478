"""The CPU time of a lane beside that of an OpenTelemetry span. Run it with `fanview watch -- python`."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import fanview
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

COUNT = 2000

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("bench")


def microseconds(enter: Callable[[str], AbstractContextManager[object]]) -> float:
    began = time.process_time()
    for _ in range(COUNT):
        with enter("call"):
            pass
    provider.force_flush()
    return (time.process_time() - began) / COUNT * 1e6


rounds = [(microseconds(fanview.lane), microseconds(tracer.start_as_current_span)) for _ in range(7)]
lane, span = map(min, zip(*rounds, strict=True))
print(f"a lane {lane:.1f} µs; a span {span:.1f} µs; {lane / span:.2f}x")
