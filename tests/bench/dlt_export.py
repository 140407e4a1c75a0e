"""The peer: dlt reads the logs through connectorx and writes JSON lines. Takes the database's URL and a folder."""

import os
import sys

url, folder = sys.argv[1:]
os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "RUNTIME__LOG_LEVEL": "ERROR", "DATA_WRITER__DISABLE_COMPRESSION": "true", "DLT_DATA_DIR": f"{folder}/state"}

import dlt
from dlt.sources.sql_database import sql_table

logs = sql_table(url.replace("postgres://", "postgresql://"), "workflow_execution_logs", backend="connectorx")
dlt.pipeline("export", destination=dlt.destinations.filesystem(f"file://{folder}/archive")).run(logs, loader_file_format="jsonl")
