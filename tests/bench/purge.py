"""Half of the logs have expired, and a drain guards them."""

import json
import subprocess

from harness import Bench, Measure, Studio, timed


def run(bench: Bench) -> None:
    Studio("bench_original", bench.logs)
    expired = "started_at < ago('15 days')"

    def fresh() -> Studio:
        return Studio("bench", 0, template="bench_original")

    home = bench.home("purge", fresh().store() + '[retention]\nlogs = "15 days"\n')
    home.export(bench.logs)

    def purge() -> Measure:
        fresh()
        measure = timed([*home.command, "retention", "run", "--yes"])
        receipt = json.loads(home.call("retention", "receipts", "--limit", "1"))[0]
        assert abs(receipt["rows"] / bench.logs - 0.5) < 0.01, receipt["rows"]
        return measure

    def longest_transaction() -> float:
        """PostgreSQL is asked over and over, which would slow a timed purge."""
        studio, ages = fresh(), [0.0]
        oldest = "SELECT coalesce(extract(epoch FROM clock_timestamp() - min(xact_start)), 0) FROM pg_stat_activity"
        with subprocess.Popen([*home.command, "retention", "run", "--yes"], stdout=subprocess.DEVNULL) as running:
            while running.poll() is None:
                ages.append(float(studio.sql(f"{oldest} WHERE application_name LIKE 'steward%'")))
        return max(ages)

    deleting = f"DELETE FROM workflow_execution_logs WHERE {expired}"
    bench.compare(f"Purging {bench.logs // 2:,} logs, guard on", purge, "One `DELETE`", lambda: timed(fresh().psql(deleting)))
    print(f"| Its oldest open transaction, sampled | {longest_transaction():.3f} s | | | | |", flush=True)
