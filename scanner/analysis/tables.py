"""An analysis's results as text."""

import pandas as pd

from scanner.streams import as_text


def frame_text(table: pd.DataFrame) -> str:
    """Return tab-separated text, in which a spreadsheet takes no name for a formula."""
    safe = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    return safe.to_csv(sep="\t", index=False, na_rep="NA", float_format="%.6g", lineterminator="\n")
