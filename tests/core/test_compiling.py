"""Nothing is compiled twice, and the cache follows every source that a kernel draws on."""

import os
import subprocess
import sys

import pytest

from scanner.core import compiling

_SUMS = """
import sys
import numpy as np
from scanner.core.compiling import kernel, routine

@routine
def plus(one, other):
    return one + other

@kernel
def twice(number):
    return plus(number, number)

@kernel
def total(numbers):
    sums = np.empty(1, np.int64)
    sums[0] = plus(plus(twice(numbers[0]), 2), 3)
    return sums

print(total(np.array([3])), len(plus.signatures), "numba.np.linalg" in sys.modules)
"""


@pytest.mark.parametrize(
    "line",
    [
        "from scanner.part.numbers import STEP",
        "from scanner.part import numbers",
        "from scanner.part import (\n    other,\n    numbers,\n)",
        "import scanner.part.numbers as numbers",
        "from .numbers import STEP",
        "from . import numbers",
        "from ..part.numbers import STEP",
        "from .. import top",
        "from scanner import top",
        "if True:\n    from .numbers import STEP",
    ],
)
def test_an_edit_to_an_imported_module_gives_another_cache(tmp_path, monkeypatch, line):
    monkeypatch.setattr(compiling, "cache_entry", lambda kind, key: key)

    def cache_with(step, unrelated):
        package = tmp_path / f"{step}{unrelated}"
        (package / "part").mkdir(parents=True)
        (package / "top.py").write_text("from .part.numbers import STEP")
        (package / "part/numbers.py").write_text(f"STEP = {step}")
        (package / "part/unrelated.py").write_text(f"STEP = {unrelated}")
        (package / "part/kernel.py").write_text(line)
        monkeypatch.setattr(compiling, "_PACKAGE", package)
        return compiling._cache_folder(str(package / "part/kernel.py"))

    assert cache_with(1, 1) == cache_with(1, 2) != cache_with(2, 1)


def test_a_kernel_from_the_cache_runs_without_the_compiler(tmp_path):
    (tmp_path / "sums.py").write_text(_SUMS)

    def run():
        environment = os.environ | {"TFBS_SCAN_CACHE": str(tmp_path)}
        return subprocess.check_output([sys.executable, tmp_path / "sums.py"], env=environment)

    assert run().split() == [b"[11]", b"1", b"True"]
    assert run().split() == [b"[11]", b"0", b"False"]
