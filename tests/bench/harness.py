"""Whole-process timing, throwaway databases and throwaway homes."""

import json
import os
import shutil
import socket
import sqlite3
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

FOLDER = '{ type = "folder", path = "archive" }'


@dataclass
class Measure:
    seconds: float
    megabytes: float
    bytes_sent: int = 0


def timed(*commands: list[str]) -> Measure:
    """Runs the commands side by side and discards what they print."""
    with tempfile.NamedTemporaryFile("r") as peaks:
        # A child of this process would count its memory too.
        measured = [["time", "-f", "%M", "-ao", peaks.name, *command] for command in commands]
        os.sync()
        start = time.perf_counter()
        codes = [child.wait() for child in [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in measured]]
        seconds = time.perf_counter() - start
        assert not any(codes), f"failed: {commands}"
        return Measure(seconds, max(map(int, peaks)) * 1024 / 1e6)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def await_port(port: int) -> None:
    for _ in range(1000):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.01)
    raise TimeoutError(f"nothing listens on port {port}")


@dataclass
class Bench:
    steward: str
    scratch: Path
    logs: int
    rounds: int

    def home(self, name: str, store: str, destination: str = FOLDER) -> "Home":
        return Home(self.steward, self.scratch / name, store, destination)

    def compare(self, title: str, work: Callable[[], Measure], against: str, reference: Callable[[], Measure], rounds: int = 0) -> None:
        """Takes turns, after one round to warm the caches, so that drift affects both alike."""
        pairs = [(work(), reference()) for _ in range((rounds or self.rounds) + 1)][1:]
        ours, theirs = (statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1))
        peak = max(measure.megabytes for measure, _ in pairs)
        ratio = f"{ours / theirs:.2f}×" if ours * 2 > theirs else f"{theirs / ours:.1f}× faster"
        rate = f" ({pairs[0][0].bytes_sent / ours / 1e6:.0f} MB/s)" if pairs[0][0].bytes_sent else ""
        print(f"| {title} | {ours:.3f} s{rate} | {peak:.0f} MB | {against} | {theirs:.3f} s | {ratio} |", flush=True)


class Studio:
    """A copy of the fixture with logs in twenty workspaces."""

    def __init__(self, name: str, logs: int, template: str = "studio") -> None:
        server = os.environ["TEST_POSTGRES"]
        self.url, self.logs = f"{server}/postgres", logs
        self.sql(f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name} TEMPLATE {template}")
        self.url = f"{server}/{name}?sslmode=disable"
        if logs:
            self.sql("SELECT add_workspace('ws_' || n, 'org_1') FROM generate_series(2, 20) n", f"SELECT add_logs({logs})")
        self.sql("VACUUM ANALYZE", "CHECKPOINT")

    def psql(self, *statements: str) -> list[str]:
        return ["psql", "-XqAt", "-v", "ON_ERROR_STOP=1", self.url, *(f"--command={statement}" for statement in statements)]

    def sql(self, *statements: str) -> str:
        return subprocess.run(self.psql("SET client_min_messages = error", *statements), check=True, stdout=subprocess.PIPE, text=True).stdout

    def copy(self) -> Measure:
        """The limit: each of two connections sends half of the table's pages, in no order."""
        middle = int(self.sql("SELECT relpages / 2 FROM pg_class WHERE relname = 'workflow_execution_logs'"))
        halves = (f"SELECT * FROM workflow_execution_logs WHERE ctid {side} '({middle},0)'" for side in ("<", ">="))
        return timed(*(self.psql(f"COPY ({half}) TO STDOUT (FORMAT binary)") for half in halves))

    def store(self) -> str:
        return f'[store]\ntype = "postgres"\nurl = "{self.url}"\n'


class Home:
    """A home with one drain of workflow logs."""

    def __init__(self, steward: str, folder: Path, store: str, destination: str) -> None:
        self.folder, self.store, self.destination = folder, store, destination
        self.command = ["env", f"STEWARD_KEY_FILE={folder}/key", steward, "--home", f"{folder}/home", "--json"]
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.call("key", "init")
        self.start_afresh()

    def call(self, *arguments: str) -> str:
        return subprocess.run([*self.command, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout

    def time(self, *arguments: str) -> Measure:
        return timed([*self.command, *arguments])

    def sql(self, script: str) -> None:
        with closing(sqlite3.connect(self.folder / "home/state.db")) as state:
            state.executescript(script)

    def apply(self, settings: str) -> None:
        (self.folder / "steward.toml").write_text(settings)
        self.call("apply", str(self.folder / "steward.toml"), "--yes")

    def drain(self, name: str, source: str = "workflow_logs") -> str:
        return f'[[drain]]\nname = "{name}"\nsource = "{source}"\ndestination = {self.destination}\n'

    def start_afresh(self) -> None:
        shutil.rmtree(self.folder / "archive", ignore_errors=True)
        self.apply(self.store)
        self.apply(self.store + self.drain("all"))

    def add_history(self, drains: int) -> None:
        """That many drains, each with 1,000 runs."""
        self.apply(self.store + "".join(self.drain(f"drain {number}") for number in range(drains)))
        self.sql(Path("tests/fixture/many_runs.sql").read_text())

    @contextmanager
    def serve(self) -> Iterator[tuple[str, Callable[[], float]]]:
        """Gives the listener's URL, and a way to ask for the peak memory so far."""
        port = free_port()
        with subprocess.Popen([*self.command, "serve", "--listen", f"127.0.0.1:{port}"], stderr=subprocess.DEVNULL) as service:
            try:
                await_port(port)
                yield f"http://127.0.0.1:{port}", lambda: int(Path(f"/proc/{service.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
            finally:
                service.terminate()

    def run(self, rows: int) -> Measure:
        measure = self.time("drain", "run", "all")
        run = json.loads(self.call("drain", "runs", "--limit", "1"))[0]
        assert run["rows"] == rows, f"sent {run['rows']} rows, not {rows}"
        measure.bytes_sent = run["bytes"]
        return measure

    def export(self, rows: int) -> Measure:
        self.start_afresh()
        return self.run(rows)
