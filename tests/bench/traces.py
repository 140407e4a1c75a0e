"""Logs whose traces are in file storage, as a current Studio keeps them."""

import shutil
import subprocess
from pathlib import Path

from harness import Bench, Measure, Studio, timed
from servers import Bucket

KEY = "format('execution/%s/%s/%s/large-value-lv_%s.json', workspace_id, workflow_id, execution_id, left(md5(id), 12))"
SAMPLE = 40


def move_traces(studio: Studio, uploads: Path) -> Path:
    """Gives a file that lists the keys, oldest first."""
    shutil.rmtree(uploads, ignore_errors=True)
    keys = uploads.with_suffix(".keys")
    query = studio.psql("\\set FETCH_COUNT 1000", f"SELECT {KEY}, execution_data FROM workflow_execution_logs ORDER BY ended_at")
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as rows, keys.open("w") as listing:
        for row in rows.stdout or ():
            key, trace = row.rstrip("\n").split("|", 1)
            (uploads / key).parent.mkdir(parents=True)
            (uploads / key).write_text(trace.replace('": ', '":').replace(', "', ',"'))
            print(key, file=listing)
    studio.sql(
        f"""UPDATE workflow_execution_logs SET execution_data = jsonb_build_object('hasTraceSpans', true, 'traceStoreRef',
              jsonb_build_object('__simLargeValueRef', true, 'version', 1, 'id', 'lv_' || left(md5(id), 12), 'kind', 'object',
                'size', length(execution_data::text), 'key', {KEY}))""",
        "VACUUM FULL workflow_execution_logs",
        "VACUUM ANALYZE",
        "CHECKPOINT",
    )
    return keys


def run(bench: Bench) -> None:
    logs, uploads = bench.logs, bench.scratch / "uploads"
    studio = Studio("bench", logs)
    keys = move_traces(studio, uploads)
    home = bench.home("disk", studio.store() + f'files = {{ type = "local", path = "{uploads}" }}\n')

    def copy_and_cat() -> Measure:
        return Measure(studio.copy().seconds + timed(["env", "-C", str(uploads), "xargs", "-a", str(keys), "cat"]).seconds, 0)

    bench.compare(f"{logs:,} logs with traces on disk", lambda: home.export(logs), "`COPY`, then `cat` of the files", copy_and_cat)

    logs = bench.logs // 40
    studio, bucket = Studio("bench", logs), Bucket("traces", latency=0.05)
    names = move_traces(studio, uploads).read_text().split()
    bucket.upload(uploads, names)
    home = bench.home("s3", studio.store() + f"files = {bucket.settings()}\n")
    bench.compare(
        f"{logs:,} logs with traces in S3, 50 ms away",
        lambda: home.export(logs),
        f"One request at a time, scaled from {SAMPLE}",
        lambda: Measure(timed(bucket.download(names[:SAMPLE])).seconds * logs / SAMPLE, 0),
    )
