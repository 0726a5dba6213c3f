"""Start `tfbs-scan view`, and ask what its page asks in a visit to a few dozen sites.

python benchmarks/interface_page.py STORE
"""

import json
import signal
import subprocess
import sys
import time
from itertools import count, islice
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from commands import EXECUTABLE

SITES, ROWS = 10, 4
FLANKS = (300, 10_000, 1_000_000)  # bases on each side of a site, as one zooms out


def visit(address: str) -> None:
    opener = build_opener(ProxyHandler({}))

    def fetch(name: str, **question: object) -> bytes:
        with opener.open(f"{address}{name}?{urlencode(question)}") as reply:
            return reply.read()

    def ask(name: str, **question: object) -> dict:
        if fault := (answer := json.loads(fetch(name, **question))).get("fault"):
            raise SystemExit(fault)
        return answer

    fetch("")
    every_peak = (peak for track in count() for peak in ask("best", track=track)["peaks"])
    peaks = list(islice(every_peak, SITES))
    for peak in peaks:
        found = ask("find", text=peak["name"])
        for flank in FLANKS:
            start, end = max(found["start"] - flank, 0), min(found["end"] + flank, found["length"])
            view = {"contig": found["contig"], "start": start, "end": end, "columns": 1200}
            while (here := ask("here", **view))["unread"]:
                time.sleep(0.2)
            for name in ("reference", "genes", "best"):
                ask(name, **view)
            for row in here["factors"][:ROWS]:
                ask("factor", track=row["factor"], **view)
    fetch("explained", site=peaks[0]["name"])


def main(store: str) -> None:
    words = [EXECUTABLE, "view", store, "--out", "v", "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            visit(server.stdout.readline().strip())
        finally:
            server.send_signal(signal.SIGTERM)


if __name__ == "__main__":
    main(*sys.argv[1:])
