"""Every other operation at two sizes, on data unlike the export's. Ten times the work should take at most ten times as long."""

import json
import time
import urllib.request
from collections.abc import Iterator

from harness import Bench, Measure, Studio

SOURCES = ["job_logs", "audit_logs", "copilot_chats", "copilot_runs", "steward_audit"]
Timings = Iterator[tuple[str, Measure]]


def fill(rows: int) -> Studio:
    """Tiny rows in many workspaces, long chats, and deleted workflows and files. Half have expired."""
    studio, spaces, chats = Studio("growth", 0), rows // 50, rows // 200
    each = f"FROM generate_series(1, {rows}) n, concat('ws_', 1 + n % {spaces}) w, ago(interval '1 hour' + interval '60 days' * n / {rows}) at"
    studio.sql(
        f"SELECT count(add_workspace('ws_' || n, 'org_1')) FROM generate_series(2, {spaces}) n",
        f"SELECT count(add_log('log_' || n, at, w)), count(add_job('job_' || n, at, w)) {each}",
        f"INSERT INTO audit_log (id, workspace_id, action, resource_type, created_at) SELECT n, w, 'workflow.updated', 'workflow', at {each}",
        f"SELECT count(add_chat('chat_' || n / 200, at, 'ws_' || 1 + n / 200)) {each} WHERE n % 200 = 0",
        "ANALYZE",
        f"SELECT count(add_message('chat_' || 1 + n % {chats}, n || repeat(' and so on', 30), n)) {each}",
        f"SELECT count(add_run('run_' || n, 'chat_' || (n + 199) / 200, at, 'ws_' || 1 + (n + 199) / 200)) {each} WHERE n % 10 = 0",
        f"SELECT count(add_workflow('old_' || n, at, w)), count(add_file('file_' || n, 'workspace/' || w || '/' || n, 'workspace', at, w)) {each} WHERE n % 20 = 0",
        "VACUUM ANALYZE",
        "CHECKPOINT",
    )
    return studio


def on_postgres(bench: Bench, rows: int) -> Timings:
    studio, uploads = fill(rows), bench.scratch / "growth-uploads"
    for key in studio.sql("SELECT key FROM workspace_files").split():
        (uploads / key).parent.mkdir(parents=True, exist_ok=True)
        (uploads / key).write_text("text")
    home = bench.home("growth", studio.store() + f'files = {{ type = "local", path = "{uploads}" }}\n')
    settings = (home.folder / "steward.toml").read_text()
    settings += "".join(home.drain(name, name) for name in SOURCES)
    home.apply(settings)

    yield f"Export {rows:,} tiny logs in {rows // 50:,} workspaces", home.run(rows)
    sizes = [f"{rows:,} job logs", f"{rows:,} audit logs", f"{rows // 200:,} chats of 200 messages", f"{rows // 10:,} chat runs"]
    for name, size in zip(SOURCES, sizes):
        yield f"Export {size}", home.time("drain", "run", name)
    home.sql("UPDATE drains SET cursor = json_remove(cursor, '$.swept_on')")
    yield "The daily sweep of those logs", home.run(0)
    yield "`drain verify` of them", home.time("drain", "verify", "all")
    yield "`status` with six drains", home.time("status")
    for category, what in [("logs", f"{rows:,} logs"), ("soft_deleted", f"{rows // 20:,} workflows and files"), ("tasks", f"{rows // 400:,} chats")]:
        home.apply(f'{settings}[retention]\n{category} = "30 days"\n')
        yield f"Preview a purge of {what}", home.time("retention", "preview")
        yield f"Purge {what}", home.time("retention", "run", "--yes")
        assert json.loads(home.call("retention", "receipts", "--limit", "1"))[0]["rows"] > 0


def huge_rows(bench: Bench, rows: int) -> Timings:
    studio, count = Studio("growth", 0), max(1, rows // 2500)
    trace = "jsonb_build_object('spans', (SELECT jsonb_agg(trace(n)) FROM generate_series(1, 4000) n))"
    studio.sql(f"SELECT count(add_log('log_' || n, ago('1 day'), data => data)) FROM generate_series(1, {count}) n, {trace} data")
    yield f"Export {count} logs of 7 MB", bench.home("growth", studio.store()).run(count)


def on_embedded(bench: Bench, rows: int) -> Timings:
    home = bench.home("growth", "")
    home.apply("")

    def records(prefix: str, numbers: range) -> str:
        log = {"workspaceId": "ws_1", "status": "completed", "endedAt": "2026-01-02T03:04:05Z", "executionData": {"note": "and so on " * 50}}
        return "".join(json.dumps({"id": f"{prefix}{n * 7919 % 1000003}", **log}) + "\n" for n in numbers)

    (home.folder / "logs.ndjson").write_text(records("imported_", range(rows)))
    yield f"Import {rows:,} logs", home.time("import", "workflow_logs", str(home.folder / "logs.ndjson"))
    token = json.loads(home.call("token", "add", "bench", "--scope", "records"))["token"]
    bodies = [records("sent_", range(first, first + 100)).encode() for first in range(0, rows, 100)]
    with home.serve() as (url, peak):
        start, opener = time.perf_counter(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for body in bodies:
            opener.open(urllib.request.Request(f"{url}/v1/records/workflow_logs", body, {"Authorization": f"Bearer {token}"})).read()
        yield f"Take {rows:,} logs over HTTP, 100 to a request", Measure(time.perf_counter() - start, peak())
    home.apply('[retention]\nlogs = "30 days"\n')
    yield f"Purge and erase {2 * rows:,} embedded logs", home.time("retention", "run", "--yes")


def history(bench: Bench, rows: int) -> Timings:
    home = bench.home("growth", "")
    # Adding and removing drains fills the audit log.
    for _ in range(10):
        home.add_history(rows // 1000)
        home.sql("DELETE FROM runs")
        home.apply("")
    home.add_history(rows // 1000)
    yield f"`drain runs` among {rows:,}", home.time("drain", "runs")
    yield f"`drain list` of {rows // 1000}", home.time("drain", "list")
    yield "`report` of those runs", home.time("report", "--from", "2020-01-01", "--to", "2100-01-01")
    yield "`audit verify`", home.time("audit", "verify")
    home.apply(home.drain("log", "steward_audit"))
    yield "Export the audit log", home.time("drain", "run", "log")


def size_of_home(bench: Bench) -> None:
    """A twentieth of a year's hourly runs, each of 100 new logs, which are then kept."""
    runs, studio = 438, Studio("growth", 0)
    home = bench.home("growth", studio.store())
    before = (home.folder / "home/state.db").stat().st_size
    for run in range(runs):
        studio.sql(f"SELECT count(add_log('{run}_' || n, ago('10 min'))) FROM generate_series(1, 100) n")
        home.call("drain", "run", "all")
    grown = (home.folder / "home/state.db").stat().st_size - before
    print(f"\nA year of hourly runs of 100 logs adds {grown * 20 / 1e6:.0f} MB to the home, scaled from {runs} manual runs.")


def run(bench: Bench) -> None:
    for timings in (on_postgres, huge_rows, on_embedded, history):
        small, large = (list(timings(bench, rows)) for rows in (bench.logs // 20, bench.logs // 2))
        for (_, tenth), (title, whole) in zip(small, large, strict=True):
            reference = f"A tenth of it ({tenth.megabytes:.0f} MB)"
            print(f"| {title} | {whole.seconds:.3f} s | {whole.megabytes:.0f} MB | {reference} | {tenth.seconds:.3f} s | {whole.seconds / tenth.seconds:.1f}× |", flush=True)
    size_of_home(bench)
