"""Shows a program's tasks as live lanes under `fanview watch`. Otherwise it does nothing."""

from ._fan_out import executor, gather
from ._lanes import Lane, count, lane, log, retry, waiting
from ._spans import SpanProcessor

__all__ = ["Lane", "SpanProcessor", "count", "executor", "gather", "lane", "log", "retry", "waiting"]
