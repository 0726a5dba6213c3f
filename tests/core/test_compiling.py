"""The cache of compiled code follows every source that a kernel draws on."""

import pytest

from scanner.core import compiling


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
