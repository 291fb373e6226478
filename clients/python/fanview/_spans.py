"""OpenTelemetry spans as they start, which an exporter only sends once they have ended."""

import json
from contextlib import suppress
from typing import Any

from ._events import IS_WATCHED, LONGEST_TEXT, write
from ._lanes import current


def _attributes(given: Any) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"stringValue": str(value)[:LONGEST_TEXT]}}
        for key, value in (given or {}).items()
    ]


class SpanProcessor:
    """For `TracerProvider.add_span_processor`. It writes each span as OTLP, and fanview reads that as any other."""

    def __init__(self) -> None:
        # By open span, the lane in which it began.
        self._lanes: dict[int, str] = {}

    def on_start(self, span: Any, parent_context: object = None) -> None:
        if lane := current.get():
            self._lanes[span.context.span_id] = lane.id
        self._report(span, self._lanes.get(span.context.span_id))

    def on_end(self, span: Any) -> None:
        self._report(span, self._lanes.pop(span.context.span_id, None))

    def _on_ending(self, span: Any) -> None:
        """Newer SDKs call this on every processor."""

    def shutdown(self) -> None:
        """Nothing is held back."""

    def force_flush(self, timeout_millis: int = 0) -> bool:
        return True

    def _report(self, span: Any, lane: str | None) -> None:
        if not IS_WATCHED:
            return
        # A span that cannot be written must not break the call that it describes.
        with suppress(Exception):
            written = {
                "traceId": f"{span.context.trace_id:032x}",
                "spanId": f"{span.context.span_id:016x}",
                "parentSpanId": f"{span.parent.span_id:016x}" if span.parent else "",
                "name": span.name,
                "startTimeUnixNano": span.start_time,
                "endTimeUnixNano": span.end_time or 0,
                "attributes": _attributes(span.attributes),
                "status": {"code": span.status.status_code.value, "message": span.status.description or ""},
                "events": [
                    {"attributes": _attributes(it.attributes)} for it in span.events if it.name == "exception"
                ],
            }
            write(
                f'"parent":{lane or "null"},"resourceSpans":[{{"scopeSpans":[{{"spans":[{json.dumps(written)}]}}]}}]'
            )
