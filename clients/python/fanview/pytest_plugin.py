"""Gives each test a lane when pytest runs under fanview. pytest loads this by itself."""

from collections.abc import Generator
from typing import Any

import pytest

from ._lanes import lane

_FAILURE = pytest.StashKey[BaseException]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    test = lane(item.nodeid.rsplit("/", 1)[-1] if "[" not in item.nodeid else item.name, group="tests")
    test.__enter__()
    outcome = yield
    error = outcome.excinfo[1] if outcome.excinfo else item.stash.get(_FAILURE, None)
    test.__exit__(None, error, None)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    outcome = yield
    if outcome.get_result().failed:
        error = call.excinfo.value if call.excinfo else "it passed, but was expected to fail"
        # What `pytest.fail` raises is no `Exception`, and would read as a cancellation.
        item.stash[_FAILURE] = error if isinstance(error, Exception) else AssertionError(str(error))
