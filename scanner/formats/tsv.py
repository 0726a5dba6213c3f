"""Tab-separated output of any size, to a file or to standard output, or as a data frame."""

import logging
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from Bio.bgzf import BgzfWriter

from scanner.core.errors import ScanError, UsageError
from scanner.core.paths import PathLike, input_file, new_output, written_whole

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

Row = tuple[Any, ...]
Columns = Mapping[str, tuple[str, str]]  # by name: the pandas type, and the format in a table

STANDARD = Path("-")  # standard input or output
KEEP_BYTES = "surrogateescape"  # text that was read so is written with the bytes that it had
_STDOUT = Path("/dev/stdout")
_HELD_AT_ONCE = 2**22
_FORMULA_OR_QUOTE = ("=", "+", "-", "@", '"')
_OTHER_FORMATS = re.compile(
    r"(?i)\.(bb|bed|bedgraph|bg|bz2|csv|h5|h5ad|json|np[yz]|parquet|wig|xlsx?|xz|zarr|zip|zst)(\.b?gz)?$"
)


def input_stream(path: PathLike, what: str) -> Path:
    return Path("/dev/stdin") if Path(path) == STANDARD else input_file(path, what)


def is_stream(out: PathLike) -> bool:
    """Tell standard output, a pipe or a device, which is written into and never replaced."""
    path = Path(out)
    return path in (STANDARD, _STDOUT) or path.is_fifo() or path.is_char_device()


def require_own_format(out: PathLike, endings: str) -> None:
    if (match := _OTHER_FORMATS.search(str(out))) and match[0].lower() not in endings.split():
        raise UsageError(f"--out {out}: {match[0]} is not written here; end it in {endings}")


def checked_output(
    out: PathLike | None, force: bool, inputs: Iterable[object], endings: str = ".tsv or .tsv.gz"
) -> Path | None:
    if out is None:
        return None
    if is_stream(out):
        return STANDARD if Path(out) == _STDOUT else Path(out)
    require_own_format(out, endings)
    return new_output(out, force, inputs)


def write_text(path: Path, blocks: Iterable[str]) -> Path:
    """Write whole or not at all, with bgzip if the name asks for it."""
    encoded = (block.encode(errors=KEEP_BYTES) for block in blocks)  # UTF-8 in any locale
    if path == STANDARD:
        sys.stdout.buffer.writelines(encoded)
        sys.stdout.buffer.flush()
        return path
    place = nullcontext(path) if is_stream(path) else written_whole(path)
    with place as partial, partial.open("wb") as plain:
        # Unlike pysam's, this writer passes on the system's reason for a failure.
        is_bgzip = path.suffix.lower() in (".gz", ".bgz")
        with BgzfWriter(fileobj=plain, compresslevel=4) if is_bgzip else plain as file:
            for block in encoded:
                file.write(block)
    if not is_stream(path):
        logger.info(f"wrote {path}")
    return path


def held_back(blocks: Iterable[str]) -> Iterator[str]:
    """Yield nothing until all is made, since what goes into a pipe cannot be taken back."""
    with tempfile.SpooledTemporaryFile(
        _HELD_AT_ONCE, "w+", encoding="utf-8", errors=KEEP_BYTES, newline=""
    ) as held:
        for block in blocks:
            try:
                held.write(block)
                held.flush()
            except OSError as error:
                raise ScanError(
                    f"cannot hold the result in {tempfile.gettempdir()}: {error.strerror}; "
                    "give --out a file, or set TMPDIR"
                ) from error
        held.seek(0)
        yield from iter(lambda: held.read(_HELD_AT_ONCE), "")


def as_text(text: str) -> str:
    """Keep a user's text in its cell, and a spreadsheet from taking it for a formula."""
    if not text.isprintable():
        text = re.sub(r"\s", " ", text)
    return f"'{text}" if text.startswith(_FORMULA_OR_QUOTE) and text not in "+-" else text


def table_text(columns: Columns, blocks: Iterable[list[Row]]) -> Iterator[str]:
    """Yield tab-separated text, with NA for None. Input refused at its start yields nothing."""
    header = "\t".join(columns) + "\n"
    for rows in filter(None, blocks):
        cells = [
            ["NA" if v is None else format(v, form) if form else as_text(v) for v in values]
            for (_, form), values in zip(columns.values(), zip(*rows, strict=True), strict=True)
        ]
        yield header + "\n".join(map("\t".join, zip(*cells, strict=True))) + "\n"
        header = ""
    yield header


def frame_text(table: "DataFrame") -> str:
    forms = {"f": ".6g", "i": "d"}
    columns = {name: (kind.name, forms.get(kind.kind, "")) for name, kind in table.dtypes.items()}
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return "".join(table_text(columns, [rows]))


def data_frame(columns: Columns, blocks: Iterable[list[Row]]) -> "DataFrame":
    import pandas as pd

    def frame(rows: list[Row]) -> "DataFrame":
        types = {name: dtype for name, (dtype, _) in columns.items()}
        given = pd.DataFrame(rows, columns=list(columns))
        return given.astype(types).mask(given.isna())  # pandas 2 makes the text "None" of None

    return pd.concat([*map(frame, filter(None, blocks))] or [frame([])], ignore_index=True)
