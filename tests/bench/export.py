"""Logs with inline traces, from each store to a folder."""

import os
import shutil

from harness import Bench, Measure, Studio, timed


def nothing_new(bench: Bench) -> None:
    """Both have a log a minute, and differ only in how far back those go."""
    homes, sizes = [], (bench.logs * 5, 1000)
    for logs in sizes:
        studio = Studio(f"bench_{logs}", 0)
        studio.sql(
            "SELECT count(add_workspace('ws_' || n, 'org_1')) FROM generate_series(2, 20) n",
            f"SELECT count(add_log('log_' || n, ago(interval '1 min' * (10 + n)), 'ws_' || 1 + n % 20)) FROM generate_series({logs}, 1, -1) n",
            "VACUUM ANALYZE",
        )
        homes.append(bench.home(f"{logs}", studio.store()))
        print(f"| {logs:,} tiny logs to a folder | {(first := homes[-1].run(logs)).seconds:.3f} s | {first.megabytes:.0f} MB | | | |", flush=True)
    large, small = homes
    bench.compare(f"A run with nothing new, on {sizes[0]:,} logs", lambda: large.run(0), "The same on 1,000", lambda: small.run(0), 20)


def run(bench: Bench) -> None:
    logs = bench.logs
    studio = Studio("bench", logs)
    home, title = bench.home("large", studio.store()), f"{logs:,} logs from PostgreSQL to a folder"
    bench.compare(title, lambda: home.export(logs), "Binary `COPY`, two connections", studio.copy)

    def dlt() -> Measure:
        shutil.rmtree(bench.scratch / "dlt", ignore_errors=True)
        return timed([os.environ["TEST_DLT"], "-B", "tests/bench/dlt_export.py", studio.url, str(bench.scratch / "dlt")])

    bench.compare("The same", lambda: home.export(logs), "dlt with connectorx", dlt, 1)

    embedded = bench.home("embedded", "")
    embedded.call("import", "workflow_logs", str(home.folder / "archive"))
    printing = ["sqlite3", f"{embedded.folder}/home/records.db", "SELECT line FROM records"]
    bench.compare(f"{logs:,} logs from the embedded store to a folder", lambda: embedded.export(logs), "`sqlite3` printing them", lambda: timed(printing))

    def print_to_disk() -> Measure:
        file = bench.scratch / "printed"
        file.unlink(missing_ok=True)
        return timed(["bash", "-c", '"$@" > "$0" && sync "$0"', str(file), *printing])

    bench.compare("The same", lambda: embedded.export(logs), "`sqlite3` printing them to a synced file", print_to_disk)
    nothing_new(bench)
