"""The real window, on a home with 100 drains, 1,000 workspaces and 100,000 runs."""

import json
import os
import statistics
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError

from harness import Bench, Studio, free_port

UNTIL_SHOWN = """
const [page, text, done] = arguments, start = performance.now();
[...document.querySelectorAll('nav button')].find(button => page && button.textContent.startsWith(page))?.click();
const look = () => document.querySelector('main')?.textContent.includes(text)
  ? requestAnimationFrame(() => done([performance.now() - start, Date.now()])) : setTimeout(look, 2);
look();"""

SCROLL = """
const done = arguments[0], main = document.querySelector('main'), times = [];
const step = now => { times.push(now); main.scrollTop += 40; times.length < 120 ? requestAnimationFrame(step) : done(times); };
requestAnimationFrame(step);"""

PAGES = [("Drains", "Run now"), ("Run history", "Longest run"), ("Retention", "Default"), ("Redaction", "Playground"), ("Audit", "Add drain")]


class Window:
    def __init__(self, port: int, binary: str) -> None:
        self.url = f"http://127.0.0.1:{port}/session"
        self.url += "/" + self.ask("", {"capabilities": {"alwaysMatch": {"webkitgtk:browserOptions": {"binary": binary}}}})["sessionId"]

    def ask(self, path: str, body: object, method: str = "POST"):
        request = urllib.request.Request(self.url + path, json.dumps(body).encode() if body else None, method=method)
        return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))["value"]

    def script(self, script: str, *arguments: str):
        return self.ask("/execute/async", {"script": script, "args": arguments})


def run(bench: Bench) -> None:
    studio = Studio("bench", 0)
    studio.sql("SELECT count(add_workspace('ws_' || n, 'org_1')) FROM generate_series(2, 1000) n")
    home = bench.home("window", studio.store())
    home.add_history(100)
    port, times = free_port(), {}
    own = {"TAURI_WEBVIEW_AUTOMATION": "true", "STEWARD_HOME": f"{home.folder}/home", "STEWARD_KEY_FILE": f"{home.folder}/key"}
    driver = subprocess.Popen(["WebKitWebDriver", f"--port={port}"], env=os.environ | own, stderr=subprocess.DEVNULL)
    try:
        for _ in range(bench.rounds + 1):
            time.sleep(1)
            start, window = time.time(), Window(port, str(Path(bench.steward).resolve()) + "-desktop")
            times.setdefault("From launch to the overview", []).append(window.script(UNTIL_SHOWN, "", "The last 7 days")[1] / 1000 - start)
            for page, text in PAGES:
                time.sleep(1)
                times.setdefault(f"Opening {page}", []).append(window.script(UNTIL_SHOWN, page, text)[0] / 1000)
                if page == "Drains":
                    time.sleep(1)
                    frames = window.script(SCROLL)
                    times.setdefault("A frame while scrolling 100 drains", []).append((frames[-1] - frames[0]) / (len(frames) - 1) / 1000)
            # The end of the session would only send the app to the tray.
            window.script("setTimeout(() => __TAURI_INTERNALS__.invoke('quit'), 100); arguments[0]()")
            time.sleep(1)
            with suppress(HTTPError):
                window.ask("", None, "DELETE")
    finally:
        driver.kill()
    for title, seconds in times.items():
        print(f"| {title} | {statistics.median(seconds[1:]):.3f} s | | | | |", flush=True)
