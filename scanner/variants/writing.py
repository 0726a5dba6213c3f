"""Scored alleles as the rows of a table, or as INFO fields of their own VCF."""

import re
from collections.abc import Iterable, Iterator

from scanner.errors import ScanError
from scanner.streams import Columns, Row
from scanner.variants.effects import Allele, Scored
from scanner.variants.vcf import FIXED_COLUMNS, Record, Vcf, declaration
from scanner.version import VERSION

_SCORE, _DELTA = ".6g", "z.6f"
COLUMNS: Columns = {
    "chrom": ("str", ""),
    "pos": ("int64", "d"),
    "id": ("str", ""),
    "ref": ("str", ""),
    "alt": ("str", ""),
    "tf": ("str", ""),
    "ref_score": ("float64", _SCORE),
    "alt_score": ("float64", _SCORE),
    "delta": ("float64", _DELTA),
    "status": ("str", ""),
}

_STATUS = "TFBS_STATUS"
_FIELDS = {
    "REF": (_SCORE, "binding score of the reference allele"),
    "ALT": (_SCORE, "binding score of the alternate allele"),
    "DELTA": (_DELTA, "logit of the alternate allele minus that of the reference"),
}
_INFO = FIXED_COLUMNS.index("INFO")


def table_rows(scored: list[Scored], names: list[str]) -> list[Row]:
    return [
        (record.chrom, record.pos, record.id, record.ref, alt, name, *effect, status)
        for record, alleles in scored
        for alt, status, effects in alleles
        for name, effect in zip(names, effects, strict=True)
    ]


class Annotator:
    """Adds three fields for each model, with a value for each ALT, in place of any earlier ones."""

    def __init__(self, names: list[str]) -> None:
        self._names = [re.sub(r"[^A-Za-z0-9_.]", "_", name) for name in names]
        if len(set(self._names)) < len(names):
            raise ScanError(f"two of {', '.join(names)} would share INFO fields; write a .tsv")
        self._keys = [f"TFBS_{name}_{field}" for name in self._names for field in _FIELDS]
        self._forms = [form for form, _ in _FIELDS.values()] * len(names)
        self._replaced = {_STATUS, *self._keys, ".", ""}

    def text(self, vcf: Vcf, batches: Iterable[list[Scored]]) -> Iterator[str]:
        named = [name.upper() for name in vcf.columns[5 : _INFO + 1]]
        if named != FIXED_COLUMNS[5:][: len(named)]:
            raise ScanError("the columns after ALT are not QUAL, FILTER and INFO; write a .tsv")
        header = self._header(vcf)
        for scored in batches:
            yield header + "".join(self._line(*each) for each in scored)
            header = ""
        yield header

    def _header(self, vcf: Vcf) -> str:
        def is_kept(line: str) -> bool:
            info = declaration(line, "INFO").get("ID")
            return not (line.startswith("##fileformat") or info in self._replaced)

        def declared(key: str, kind: str, meaning: str) -> str:
            source = f'Source="tfbs-scan",Version="{VERSION}"'
            return f'##INFO=<ID={key},Number=A,Type={kind},Description="{meaning}",{source}>'

        version = [line for line in vcf.meta if line.startswith("##fileformat")][:1]
        meanings = [f"{name} {text}" for name in self._names for _, text in _FIELDS.values()]
        lines = [
            *(version or ["##fileformat=VCFv4.2"]),
            *filter(is_kept, vcf.meta),
            declared(_STATUS, "String", "ok, or why the allele has no binding score"),
            *(declared(key, "Float", it) for key, it in zip(self._keys, meanings, strict=True)),
            "\t".join(FIXED_COLUMNS + vcf.columns[_INFO + 1 :]),
        ]
        return "\n".join(lines) + "\n"

    def _line(self, record: Record, alleles: list[Allele]) -> str:
        fields = [field or "." for field in record.fields]
        fields += ["."] * (len(FIXED_COLUMNS) - len(fields))
        info = [it for it in fields[_INFO].split(";") if it.partition("=")[0] not in self._replaced]
        info.append(f"{_STATUS}={','.join(allele.status for allele in alleles)}")
        values = ([value for effect in allele.effects for value in effect] for allele in alleles)
        if any(allele.effects[0][0] is not None for allele in alleles):
            for key, form, *each in zip(self._keys, self._forms, *values, strict=True):
                cells = ["." if value is None else format(value, form) for value in each]
                info.append(f"{key}={','.join(cells)}")
        fields[_INFO] = ";".join(info)
        return "\t".join(fields) + "\n"
