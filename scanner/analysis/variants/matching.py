"""Placing a file's records on the genome, and noticing when they belong to another."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import groupby
from operator import itemgetter

from scanner.analysis.variants import alleles
from scanner.analysis.variants.alleles import (
    BAD_ALLELE,
    OK,
    PAST_END,
    REF_MISMATCH,
    Contig,
    Edit,
    Edits,
)
from scanner.core.bases import decode
from scanner.core.errors import ScanError
from scanner.formats.contigs import Genome
from scanner.formats.vcf import Record
from scanner.genome.assemblies import plain_name, suggest_assembly
from scanner.genome.contig_names import match_names, unambiguous_aliases

logger = logging.getLogger(__name__)

# On another assembly three REFs in four are wrong.
MAX_MISFIT_SHARE = 0.25
MIN_MISMATCHES = 5  # unless they are most of the file
_ENOUGH_TO_JUDGE = 200
_MOSTLY = 0.8  # on another assembly, a third of the mismatches look swapped


class Matcher:
    def __init__(self, genome: Genome, source: str, declared: Mapping[str, int], flank: int):
        self._genome, self._source, self._declared, self._flank = genome, source, declared, flank
        self._names: dict[str, str | None] = {}
        self._refs: Counter[str] = Counter()  # the records, by how their REF fits
        self._first: dict[str, Record] = {}
        self._statuses: Counter[str] = Counter()
        self._swapped = 0  # the mismatches whose ALT is what the genome has

    def matched(self, batches: Iterable[list[Record]]) -> Iterator[tuple[list[Record], Edits]]:
        """Stay a batch ahead, so that a short file is judged whole before any of it is scored."""
        held: list[tuple[list[Record], Edits]] = []
        for records in batches:
            held.append((records, self._batch(records)))
            if self._statuses.keys() == {BAD_ALLELE}:
                ref, alt = records[0].fields[3:5]
                raise ScanError(
                    f"{self._source} spells no allele in bases: line {records[0].line} has "
                    f"{ref[:20]!r} and {alt[:20]!r} for REF and ALT, in columns 4 and 5; give a VCF"
                )
            if self._refs.total() >= _ENOUGH_TO_JUDGE:
                self._require_fit()
            if len(held) > 1:
                yield held.pop(0)
        match_names(self._names, self._genome.lengths, self._source)
        self._require_fit()
        yield from held

    def report(self) -> None:
        """Say what was not scored."""
        for status in self._first:
            logger.warning(self._describe(status))
        total, scored = self._statuses.total(), self._statuses[OK]
        reasons = "".join(f"; {n:,} {why}" for why, n in self._statuses.most_common() if why != OK)
        level = logging.INFO if scored else logging.WARNING
        logger.log(level, f"scored {scored:,} of {total:,} alleles{reasons}")

    def _batch(self, records: list[Record]) -> Edits:
        found: Edits = [[] for _ in records]
        places = sorted((record.chrom, record.pos, index) for index, record in enumerate(records))
        for name, group in groupby(places, key=itemgetter(0)):
            contig = self._contig(name)
            for *_, index in group:
                found[index] = self._edits(contig, records[index])
        self._statuses.update(it if isinstance(it, str) else OK for each in found for it in each)
        return found

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return unambiguous_aliases(self._genome.lengths)

    def _own_name(self, name: str) -> str | None:
        return name if name in self._genome.lengths else self._aliases.get(plain_name(name))

    def _contig(self, name: str) -> Contig | str:
        if (own := self._names.setdefault(name, self._own_name(name))) is None:
            return "unknown_contig"
        contig = Contig(self._genome, own)
        if self._declared.get(name, contig.length) in (0, contig.length):
            return contig
        if plain_name(name) == "M":  # hg19 and GRCh37 differ here alone
            return "other_mitochondrion"
        ends = {self._own_name(each) or each: length for each, length in self._declared.items()}
        raise ScanError(
            f"{self._source} declares {name} as {self._declared[name]:,} bp, but {own} is "
            f"{contig.length:,} bp long; {suggest_assembly(self._genome.lengths, ends)}"
        )

    def _edits(self, contig: Contig | str, record: Record) -> list[Edit | str]:
        if isinstance(contig, str):
            return [contig] * len(record.alts)
        reasons = [alleles.without_sequence(alt) for alt in record.alts]
        start, ref = record.pos - 1, alleles.to_codes(record.ref)
        fit = BAD_ALLELE
        if None in reasons and record.ref.isalpha():
            fit = alleles.check_ref(contig, start, ref)
            if fit in (OK, REF_MISMATCH, PAST_END):
                self._refs[fit] += 1
                if fit != OK:
                    self._first[fit] = min(record, self._first.get(fit, record))
        if fit == REF_MISMATCH:
            alt = alleles.to_codes(record.alts[0])
            self._swapped += alleles.check_ref(contig, start, alt) == OK
        if fit != OK:
            return [reason or fit for reason in reasons]
        return [
            reason or alleles.edit(contig, start, ref, alleles.to_codes(alt), self._flank)
            for alt, reason in zip(record.alts, reasons, strict=True)
        ]

    def _require_fit(self) -> None:
        past, wrong = self._refs[PAST_END], self._refs[REF_MISMATCH]
        too_many = past + wrong > MAX_MISFIT_SHARE * self._refs.total()
        if too_many and (past or wrong >= MIN_MISMATCHES or wrong > self._refs[OK]):
            raise ScanError(self._describe(PAST_END if past else REF_MISMATCH))

    def _describe(self, status: str) -> str:
        record, lengths = self._first[status], self._genome.lengths
        contig, end = self._names[record.chrom] or "", record.pos + len(record.ref) - 1
        share = f"{self._refs[status]:,} of {self._refs.total():,} variants"
        if status == PAST_END:
            problem = (
                f"{share} lie past a contig's end, first on line {record.line}: it reaches "
                f"{contig}:{end:,}, but {contig} is {lengths[contig]:,} bp long"
            )
        else:
            codes = self._genome.read(contig, record.pos - 1, end)[:20]
            problem = (
                f"REF differs from the genome in {share}, first on line {record.line}: "
                f"{contig}:{record.pos:,} is {decode(codes)}, "
                f"not {record.ref[:20]}"
            )
        cure = suggest_assembly(lengths, {contig: end})
        if status == REF_MISMATCH and self._swapped > _MOSTLY * self._refs[status]:
            cure = f"are REF and ALT swapped, as by PLINK (bcftools norm -c s mends it), or {cure}"
        return f"{self._source}: {problem}; {cure}"
