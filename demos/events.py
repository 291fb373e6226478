"""Prints fanview's events from a thread pool. The work is simulated.

python3 demos/events.py | fanview replay -
"""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

SPEED = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0


def emit(event: str, **fields: object) -> None:
    # One write for the whole line, so that the threads' lines do not mix.
    sys.stdout.write(json.dumps({"t": time.time(), "event": event, **fields}) + "\n")
    sys.stdout.flush()


def download(page: str) -> None:
    chance = random.Random(page)
    emit("start", branch=page)
    time.sleep(chance.uniform(0.5, 2.0) / SPEED)
    if chance.random() < 0.25:
        emit("retry", branch=page, reason="HTTP 429", backoff=0.5 / SPEED)
        time.sleep(1.5 / SPEED)
    emit("finish", branch=page, counters={"kB": chance.randint(20, 400)})


def main() -> None:
    print(json.dumps({"fanview": 1, "name": "python (simulated)"}))
    with ThreadPoolExecutor(max_workers=4) as pool:
        for number in range(1, 13):
            emit("queue", branch=f"page {number}", group="download")
            pool.submit(download, f"page {number}")
    emit("join", group="download")


if __name__ == "__main__":
    main()
