"""Masking on one core beside Presidio, and what masking adds to an export."""

import json
import os
import subprocess
from urllib.request import ProxyHandler, Request, build_opener

from harness import Bench, Measure, Studio, timed
from log_strings import strings

COMMON = "EMAIL_ADDRESS PHONE_NUMBER CREDIT_CARD IP_ADDRESS IBAN_CODE".split()
PATTERNS = COMMON + """URL CRYPTO MEDICAL_LICENSE VIN US_SSN US_PASSPORT US_DRIVER_LICENSE US_BANK_NUMBER US_ITIN UK_NHS UK_NINO SG_NRIC_FIN
    SG_UEN AU_ABN AU_ACN AU_TFN AU_MEDICARE IN_PAN IN_AADHAAR IN_VEHICLE_REGISTRATION IN_VOTER IN_PASSPORT""".split()
EVERYTHING = PATTERNS + "PERSON LOCATION NRP DATE_TIME".split()


def presidio(texts: list[str], entities: list[str]) -> float:
    """The processor time of its handler alone, without HTTP. It has no recognizer for VINs, and skips them."""
    body = json.dumps({"texts": texts, "language": "en", "entities": entities}).encode()
    with build_opener(ProxyHandler({})).open(Request(f"{os.environ['TEST_PRESIDIO']}/studio/redact_batch", body)) as reply:
        answer = json.load(reply)
    assert any("<EMAIL_ADDRESS>" in text for text in answer["texts"])
    return float(answer["seconds"])


def beside_presidio(bench: Bench, title: str, entities: list[str], size: int, sample_size: int) -> None:
    home, file = bench.home("redact", f'[redaction.models]\nen = "{os.environ["TEST_MODEL"]}"\n'), bench.scratch / "strings.ndjson"
    with file.open("w") as lines:
        lines.writelines(json.dumps(text, ensure_ascii=False) + "\n" for text in strings(1, size))
    command, sample = ["taskset", "-c", "0", *home.command[:-1], "redact", "--entities", ",".join(entities)], list(strings(1, sample_size))
    masked = subprocess.run(command, input="\n".join(map(json.dumps, sample)), check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "@" not in masked and ("<PERSON>" in masked) == ("PERSON" in entities)
    bench.compare(
        f"{size / 1e6:g} MB of log strings on one core, {title}",
        lambda: timed([*command, str(file)]),
        f"Presidio, warm, scaled from {sample_size / 1e6:g} MB",
        lambda: Measure(presidio(sample, entities) * size / sample_size, 0),
    )


def run(bench: Bench) -> None:
    beside_presidio(bench, f"{len(PATTERNS)} pattern types", PATTERNS, 50_000_000, 200_000)
    beside_presidio(bench, f"all {len(EVERYTHING)} types, with names", EVERYTHING, 500_000, 100_000)

    logs = bench.logs
    store = Studio("bench", logs).store()
    masked, plain = bench.home("masked", f"{store}[redaction.logs]\nentities = {json.dumps(COMMON)}\n"), bench.home("plain", store)
    bench.compare(f"{logs:,} logs to a folder, five types masked", lambda: masked.export(logs), "The same unmasked", lambda: plain.export(logs))
