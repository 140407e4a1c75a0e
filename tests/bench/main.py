"""Times Steward beside its references and prints a Markdown table. Run it with scripts/bench."""

import argparse
from pathlib import Path

import destinations
import export
import growth
import purge
import redaction
import traces
import window
from harness import Bench

SUITES = {suite.__name__: suite.run for suite in (export, traces, destinations, purge, redaction, growth, window)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
parser.add_argument("--steward", required=True)
parser.add_argument("--scratch", required=True, type=Path)
parser.add_argument("--logs", type=int, default=200_000)
parser.add_argument("--rounds", type=int, default=5)
options = parser.parse_args()

print("| Work | Time | Peak memory | Reference | Its time | Ratio |\n|---|---|---|---|---|---|")
for name in options.suites or SUITES:
    SUITES[name](Bench(options.steward, options.scratch, options.logs, options.rounds))
