"""How fast the service answers one row, and lists 500 runs that it has never seen.

    python -m benchmarks.service RUN TABLE.csv

RUN is a finished run, and TABLE.csv holds rows that it can predict. The service's requests go over
loopback, and their CPU time includes the client's.
"""

import argparse
import json
import os
import shutil
import statistics
import threading
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import uvicorn

import evo
from evo.service.app import create_app
from evo.service.server import listen

RUNS, REQUESTS, TOKEN = 500, 200, "benchmark"


def timed(label: str, work: Callable[[], object], times: int = 1) -> None:
    """Print the median CPU time and wall time of some work."""
    cpu, wall = [], []
    for _ in range(times):
        began = time.process_time(), time.perf_counter()
        work()
        cpu.append(time.process_time() - began[0])
        wall.append(time.perf_counter() - began[1])
    print(f"| {label} | {1000 * statistics.median(cpu):,.1f} | {1000 * statistics.median(wall):,.1f} |")


def measure(runs: Path, port: int, row: pd.DataFrame) -> None:
    """Time the service beside the same work in Python."""
    connection = HTTPConnection("127.0.0.1", port)

    def call(path: str, body: str | None = None, kind: str = "application/json") -> None:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
        connection.request("POST" if body else "GET", f"/api/{path}", body and body.encode(), headers)
        answer = connection.getresponse()
        if (content := answer.read()) and answer.status != 200:
            raise SystemExit(content.decode())

    model, text, table = evo.load_model(runs / "0"), row.to_json(orient="records"), row.to_csv(index=False)
    [record] = json.loads(text)
    print("| | CPU ms | wall ms |\n|---|---|---|")
    timed("the health check", lambda: call("health"), REQUESTS)
    timed(f"the first listing of {RUNS} runs", lambda: call("runs"))
    timed("a later listing", lambda: call("runs"), 5)
    timed("one record, through the service", lambda: call("runs/0/predictions", text), REQUESTS)
    timed(
        "one row of CSV, through the service", lambda: call("runs/0/predictions", table, "text/csv"), REQUESTS
    )
    timed("one record, by `Model.predict`", lambda: model.predict(record), REQUESTS)
    timed("`evo.status` of one run", lambda: evo.status(runs / "0"), 10)


def main() -> None:
    """Serve copies of the run, without Ray, and measure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("table", type=Path)
    given = parser.parse_args()
    with TemporaryDirectory() as scratch, listen("127.0.0.1", 0) as listener:
        runs = Path(scratch)
        first = shutil.copytree(given.run, runs / "0")
        for number in range(1, RUNS):
            shutil.copytree(first, runs / str(number), copy_function=os.link)
        server = uvicorn.Server(uvicorn.Config(create_app(runs, TOKEN), log_level="warning", ws="none"))
        threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
        measure(runs, listener.getsockname()[1], pd.read_csv(given.table, nrows=1))


if __name__ == "__main__":
    main()
