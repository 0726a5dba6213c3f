"""Writing an analysis's results."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from scanner.files import written_whole
from scanner.streams import as_text


def frame_text(table: pd.DataFrame) -> str:
    """Return tab-separated text, in which a spreadsheet takes no name for a formula."""
    safe = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(sep="\t", index=False, na_rep="NA", float_format="%.6g", lineterminator="\n")


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Put no file in its place until all are written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(written_whole(path)).write_bytes(content)
