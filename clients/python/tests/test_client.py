"""Programs that use the package, under the real command, which FANVIEW names."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

FANVIEW = os.environ.get("FANVIEW", "fanview")
IMPORTS = "import asyncio, os, time, fanview\nfrom concurrent.futures import *\n"


@pytest.fixture
def watch(tmp_path):
    def run(program, command=("program.py",), status=0):
        (tmp_path / "program.py").write_text(IMPORTS + textwrap.dedent(program))
        line = [FANVIEW, "watch", "--record", "log", "--", sys.executable, *command]
        environment = {**os.environ, "XDG_STATE_HOME": str(tmp_path)}
        ran = subprocess.run(
            line, check=False, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=60
        )
        assert ran.returncode == status and "warning" not in ran.stderr.lower(), ran.stderr
        return json.loads(subprocess.check_output([FANVIEW, "report", "--json", "log"], cwd=tmp_path))

    return run


def fan_out(report, name):
    return next(it for it in report["fan_outs"] if it["name"] == name)


def test_gather_keeps_its_limit_and_order_and_each_task_has_its_own_lane(watch):
    report = watch("""
        async def ask(number):
            with fanview.lane("inner", group="steps"):
                await asyncio.sleep(0.01)
            fanview.count("tokens", number)
            fanview.count("tokens", None)
            if number == 2:
                fanview.retry("HTTP 429")
            if number == 5:
                raise KeyError("no \\"such\\" \\ud800 key")
            return number
        results = asyncio.run(fanview.gather(*map(ask, range(6)), limit=2, labels="abcdef", return_exceptions=True))
        assert results[:5] == [0, 1, 2, 3, 4]
    """)
    assert (fan_out(report, "gather")["slots"], report["counters"], report["retries"]) == (
        2,
        {"tokens": 15},
        1,
    )
    assert [it["parent"] for it in report["fan_outs"] if it["name"] == "steps"] == list("abcdef")
    assert report["failed"][0]["label"] == "f" and report["failed"][0]["error"].startswith("KeyError: ")
    assert report["peak_concurrency"] == 2


def test_a_failure_in_gather_cancels_the_rest(watch):
    program = """
        async def ask(number):
            await asyncio.sleep(number * 100)
            raise ValueError("no")
        asyncio.run(fanview.gather(*map(ask, range(5)), limit=2))
    """
    branches = watch(program, status=1)["branches"]
    assert (branches["failed"], branches["cancelled"], branches["unfinished"]) == (1, 4, 0)


def test_a_wait_for_a_lock_is_not_work(watch):
    report = watch("""
        import threading
        lock = threading.Lock()
        def task(_):
            with fanview.waiting():
                lock.acquire()
            time.sleep(0.1)
            lock.release()
        with fanview.executor(ThreadPoolExecutor(4)) as pool:
            list(pool.map(task, range(8)))
    """)
    assert fan_out(report, "pool")["branches"] == 8 and fan_out(report, "pool")["speedup"] < 1.2


def test_the_workers_of_a_process_pool_do_not_count_beside_their_tasks(watch):
    report = watch("""
        if __name__ == "__main__":
            with fanview.executor(ProcessPoolExecutor(3), label=str) as pool:
                list(pool.map(time.sleep, [0.3] * 6))
    """)
    pool = fan_out(report, "pool")
    assert (pool["branches"], pool["limit"]) == (6, 3) and report["work"] < pool["work"] + report[
        "wall"
    ] - 0.5


def test_a_span_shows_while_it_is_open_and_inside_its_lane(watch):
    report = watch("""
        from opentelemetry.sdk.trace import TracerProvider
        provider = TracerProvider()
        provider.add_span_processor(fanview.SpanProcessor())
        tracer = provider.get_tracer("test")
        with fanview.lane("agent"):
            with tracer.start_as_current_span("call", attributes={"gen_ai.usage.input_tokens": 7}):
                time.sleep(0.05)
            tracer.start_span("hangs")
    """)
    assert (report["branches"]["unfinished"], report["counters"]) == (1, {"input tokens": 7})
    assert report["peak_concurrency"] <= 2


def test_an_exporter_reaches_the_receiver_and_its_spans_do_not_count_twice(watch):
    report = watch("""
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider, export
        provider = TracerProvider()
        provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter()))
        with provider.get_tracer("test").start_as_current_span("call"):
            time.sleep(0.3)
    """)
    assert "call" in [it["label"] for it in report["critical_path"]] and report["work"] <= report["wall"]


def test_each_test_of_pytest_has_a_lane_in_its_worker(watch):
    program = """
        def test_passes(): time.sleep(0.1)
        def test_fails(): assert 1 == 2
    """
    report = watch(program, ("-m", "pytest", "-n", "2", "program.py"), status=1)
    assert [it["label"] for it in report["failed"]] == ["program.py::test_fails"]
    assert sum(it["branches"] for it in report["fan_outs"] if it["name"] == "tests") == 2


@pytest.mark.parametrize("events", [None, "/no/such/folder/events", "/dev/full"])
def test_with_nobody_to_write_to_the_program_runs_as_ever(events, monkeypatch):
    monkeypatch.setenv("FANVIEW_EVENTS", events) if events else monkeypatch.delenv(
        "FANVIEW_EVENTS", raising=False
    )
    program = """
async def one():
    with fanview.lane("a"), fanview.waiting():
        fanview.log("x"), fanview.count("n"), fanview.retry("r")
    return 1
print(asyncio.run(fanview.gather(one(), one(), limit=1)))"""
    ran = subprocess.run(
        [sys.executable, "-c", IMPORTS + program], check=False, capture_output=True, text=True
    )
    assert (ran.stdout, ran.stderr) == ("[1, 1]\n", "")
