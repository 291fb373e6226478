"""Fan-outs: many awaitables at once, and the tasks of an executor."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, Literal, ParamSpec, TypeVar, overload

from ._events import IS_WATCHED, emit
from ._lanes import Lane, place

T = TypeVar("T")
P = ParamSpec("P")


@overload
async def gather(
    *work: Awaitable[T],
    limit: int | None = ...,
    name: str = ...,
    labels: Iterable[object] = ...,
    return_exceptions: Literal[False] = ...,
) -> list[T]: ...


@overload
async def gather(
    *work: Awaitable[T],
    limit: int | None = ...,
    name: str = ...,
    labels: Iterable[object] = ...,
    return_exceptions: bool,
) -> list[T | BaseException]: ...


async def gather(
    *work: Awaitable[Any],
    limit: int | None = None,
    name: str = "gather",
    labels: Iterable[object] = (),
    return_exceptions: bool = False,
) -> list[Any]:
    """Like `asyncio.gather`, with a lane for each awaitable and at most `limit` of them running at once.

    Unlike that, it cancels the others when one raises, unless `return_exceptions` is set.
    """
    if limit is not None and limit < 1:
        raise ValueError(f"limit must be at least 1, but it is {limit}")
    fan_out, given = place(name), iter(labels)
    emit("fan_out", f'{fan_out},"limit":{int(limit) if limit else "null"}')
    slots = asyncio.Semaphore(limit or len(work))
    queued: dict[int, Lane] = {}
    for number, item in enumerate(work):
        queued[number] = Lane(next(given, f"{getattr(item, '__name__', name)} {number}"), fan_out)
        queued[number].queue()

    async def run(number: int) -> Any:
        async with slots:
            with queued.pop(number):
                return await work[number]

    tasks = [asyncio.ensure_future(run(number)) for number in range(len(work))]
    try:
        return await asyncio.gather(*tasks, return_exceptions=return_exceptions)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise
    finally:
        for number, unstarted in queued.items():
            unstarted.finish(asyncio.CancelledError())
            # Python would otherwise warn that it was never awaited.
            if asyncio.iscoroutine(item := work[number]):
                item.close()
        emit("join", fan_out)


def _run_in(lane: Lane, call: Callable[[], T]) -> T:
    with lane:
        return call()


class _Watched(Executor):
    def __init__(self, inner: Executor, name: str, label: Callable[..., object] | None) -> None:
        self._inner, self._label, self._fan_out, self._submitted = inner, label, place(name), 0
        emit("fan_out", f'{self._fan_out},"limit":{getattr(inner, "_max_workers", None) or "null"}')

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        label = (
            self._label(*args, **kwargs)
            if self._label
            else f"{getattr(fn, '__name__', 'task')} {self._submitted}"
        )
        self._submitted += 1
        lane = Lane(label, self._fan_out)
        lane.queue()
        future = self._inner.submit(_run_in, lane, partial(fn, *args, **kwargs))
        future.add_done_callback(
            lambda done: lane.finish(asyncio.CancelledError()) if done.cancelled() else None
        )
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._inner.shutdown(wait, cancel_futures=cancel_futures)
        if wait:
            emit("join", self._fan_out)


def executor(inner: Executor, *, name: str = "pool", label: Callable[..., object] | None = None) -> Executor:
    """Gives each task of a thread pool or a process pool a lane. `label` gets the task's arguments."""
    return _Watched(inner, name, label) if IS_WATCHED else inner
