"""A running `tfbs-scan view`, and headless Chromium to look at it."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

EXECUTABLE = Path(sys.executable).with_name("tfbs-scan")
_LEFT_OUT = re.compile(".*the session and the hub leave out.*\n")
_FLAGS = [
    "--headless",
    "--window-size=1280,860",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def program(name):
    """Find a program that `.ci/run` installs. Elsewhere, its absence skips the test."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


@contextlib.contextmanager
def serving(store, *words, browser=None):
    """Yield the address, and see that Ctrl-C then ends the command cleanly."""
    screen = {"BROWSER": str(browser), "DISPLAY": ""} if browser else {}
    with subprocess.Popen(
        [EXECUTABLE, "view", store, *words, "--quiet", *([] if browser else ["--no-browser"])],
        env=os.environ | screen,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job inherits SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            yield address
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=30)
            assert (out, _LEFT_OUT.sub("", err), process.returncode) == ("", "", 0)
        finally:
            process.kill()


def start_chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in _FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver")))
