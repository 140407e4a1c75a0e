"""Logs from PostgreSQL to each destination, over TLS to a sink on loopback, and to S3 with latency."""

import json
import subprocess

from harness import Bench, Studio
from servers import Bucket, sink

LATENCY = 0.05
GUID = "11111111-2222-3333-4444-555555555555"


def destinations() -> dict[str, str]:
    """As inline tables, by title."""
    key = subprocess.run(["openssl", "genpkey", "-algorithm", "RSA"], check=True, capture_output=True, text=True).stdout
    google = {"service_account_json": json.dumps({"client_email": "bench@project.example", "private_key": key})}
    s3 = dict(type="s3", bucket="bench", region="us-east-1", force_path_style=True, access_key_id="access", secret_access_key="secret")
    snowflake = dict.fromkeys(["account", "user", "warehouse", "database", "schema", "table"], "BENCH")
    sentinel = dict(endpoint="https://bench.ingest.monitor.azure.com", rule_id="dcr-" + "0" * 32, stream_name="Custom-Bench")
    settings = {
        "a folder, gzipped": dict(type="folder", path="archive", compression="gzip"),
        "S3": s3,
        "S3, gzipped": dict(s3, compression="gzip"),
        "Cloud Storage": dict(type="gcs", bucket="bench", **google),
        "Azure Blob Storage": dict(type="azure_blob", account_name="bench", container="bench", account_key="A" * 86 + "=="),
        "BigQuery": dict(type="bigquery", project_id="project", dataset_id="bench", table_id="logs", **google),
        "Snowflake": dict(type="snowflake", private_key=key, **snowflake),
        "Datadog": dict(type="datadog", site="us1", api_key="secret"),
        "Splunk": dict(type="splunk", url="https://splunk.corp.test", token="secret"),
        "Sentinel": dict(type="sentinel", tenant_id=GUID, client_id=GUID, client_secret="secret", **sentinel),
        "a webhook": dict(type="webhook", url="https://hooks.corp.test", signing_secret="s" * 32),
    }
    return {title: "{ %s }" % ", ".join(f"{name} = {json.dumps(value)}" for name, value in own.items()) for title, own in settings.items()}


def run(bench: Bench) -> None:
    logs, tables = bench.logs // 4, destinations()
    store = Studio("bench", logs).store()
    near, far = (store + sink(bench.scratch / f"sink-{latency}", latency) for latency in (0, LATENCY))
    folder = bench.home("folder", store)
    for title, destination in tables.items():
        home = bench.home("destination", near, destination)
        bench.compare(f"{logs:,} logs to {title}", lambda: home.export(logs), "The same to a folder", lambda: folder.export(logs))

    # The sink takes less of the processor than MinIO does, so it hides less of the waiting.
    allowed = store + '[network]\nallow = ["127.0.0.1"]\n'
    minio = [Bucket(name, latency).settings(', encryption = "store_default"') for name, latency in (("far", LATENCY), ("near", 0))]
    for server, routes in (("a sink", [(far, tables["S3"]), (near, tables["S3"])]), ("MinIO", [(allowed, table) for table in minio])):
        slow, fast = (bench.home(name, *route) for name, route in zip(("far", "near"), routes))
        bench.compare(f"{logs:,} logs to S3 ({server}), 50 ms away", lambda: slow.export(logs), "With no latency", lambda: fast.export(logs))
