"""Appends lines to the file that FANVIEW_EVENTS names. A file never makes its writer wait."""

import itertools
import json
import os
import time

LONGEST_TEXT = 4096


def _open() -> int | None:
    try:
        flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_NONBLOCK", 0)
        return os.open(os.environ["FANVIEW_EVENTS"], flags, 0o600)
    except (KeyError, OSError):
        return None


_file = _open()
IS_WATCHED = _file is not None
_numbers = itertools.count(1)
_pid = os.getpid()
_prefix = os.urandom(4).hex()


def _after_fork() -> None:
    global _pid, _prefix
    _pid, _prefix = os.getpid(), os.urandom(4).hex()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def new_id() -> str:
    """An id that no other process uses, already written as JSON."""
    return f'"{_prefix}-{next(_numbers)}"'


def quote(value: object, longest: int = LONGEST_TEXT) -> str:
    """The value's text as a JSON string."""
    try:
        return json.encoder.encode_basestring_ascii(str(value)[:longest])
    except Exception:  # noqa: BLE001 (its __str__ may raise anything)
        return f'"{type(value).__name__}"'


def write(fields: str) -> None:
    """One write keeps the line whole among those of other threads and processes."""
    global _file
    if _file is not None:
        try:
            os.write(_file, f'{{"pid":{_pid},{fields}}}\n'.encode())
        except OSError:
            # The program goes on unseen, as after a full disk.
            _file = None


def emit(event: str, fields: str) -> None:
    write(f'"t":{time.time_ns() // 1000}e-6,"event":"{event}",{fields}')
