"""Lanes, and what the code inside one can say about it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType

from ._events import IS_WATCHED, emit, new_id, quote

# Each asyncio task and each thread has its own.
current: ContextVar["Lane | None"] = ContextVar("fanview_lane", default=None)


def place(group: str | None) -> str:
    """The fields that put a lane in a fan-out of the current lane."""
    parent = current.get()
    inside = f'"parent":{parent.id if parent else "null"}'
    return f'{inside},"group":{quote(group)}' if group else inside


class Lane:
    """One piece of work. It runs while its `with` block does, and fails if that raises."""

    __slots__ = ("_around", "_fields", "_waits", "id")

    def __init__(self, label: object, fan_out: str) -> None:
        self._around: Lane | None = None
        self._waits = 0
        self.id = new_id() if IS_WATCHED else ""
        self._fields = f'"branch":{self.id},"label":{quote(label)},{fan_out}' if IS_WATCHED else ""

    def queue(self) -> None:
        """Shows it as waiting for a slot until its block begins."""
        if self.id:
            emit("queue", self._fields)

    def finish(self, error: BaseException | None) -> None:
        """Ends it, as the end of its block does."""
        if not self.id:
            return
        if error is None or (isinstance(error, SystemExit) and not error.code):
            ending = ""
        elif isinstance(error, Exception | SystemExit):
            ending = f',"error":"{type(error).__name__}: {quote(error)[1:]}'
        else:
            ending = ',"status":"cancelled"'
        emit("finish", f'"branch":{self.id}{ending}')

    def __enter__(self) -> None:
        if self.id:
            self._around = current.get()
            current.set(self)
            emit("start", self._fields)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.id:
            # A generator may be closed in another context than it ran in, which has another lane.
            if current.get() is self:
                current.set(self._around)
            self.finish(error)


_UNWATCHED = Lane("", "")


def lane(label: object, *, group: str | None = None) -> Lane:
    """For `with`. Lanes of one `group` inside one lane are a fan-out."""
    return Lane(label, place(group)) if IS_WATCHED else _UNWATCHED


@contextmanager
def waiting() -> Iterator[None]:
    """For `with`, around a wait for a lock, a semaphore or a pool. That time is then not counted as work."""
    waiter = current.get()
    if waiter is None:
        yield
        return
    waiter._waits += 1
    if waiter._waits == 1:
        emit("wait", f'"branch":{waiter.id},"shared":true')
    try:
        yield
    finally:
        waiter._waits -= 1
        if waiter._waits == 0:
            emit("resume", f'"branch":{waiter.id}')


def log(line: object) -> None:
    """Adds a line to the current lane's output."""
    if IS_WATCHED:
        writer = current.get()
        emit("output", f'"branch":{writer.id if writer else "null"},"text":{quote(line)[:-1]}\\n"')


def count(name: str, amount: float = 1) -> None:
    """Adds to one of the current lane's counters, such as tokens or cost."""
    counter = current.get()
    if counter and (number := _finite(amount)) is not None:
        emit("count", f'"branch":{counter.id},"counters":{{{quote(name)}:{number}}}')


def retry(reason: object, backoff: float = 0) -> None:
    """Says that the current lane's attempt has failed, and that it goes on after `backoff` seconds."""
    if retrier := current.get():
        emit(
            "retry",
            f'"branch":{retrier.id},"reason":{quote(reason)},"backoff":{max(_finite(backoff) or 0, 0)}',
        )


def _finite(amount: float) -> float | None:
    """A usage field that an API left out must not break the program."""
    try:
        return float(amount) if math.isfinite(amount) else None
    except (TypeError, ValueError, OverflowError):
        return None
