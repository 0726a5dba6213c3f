"""Placing a file's records on the genome, and noticing when they belong to another."""

import logging
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import groupby
from operator import attrgetter, itemgetter

from scanner.analysis.variants import alleles
from scanner.analysis.variants.alleles import (
    BAD_ALLELE,
    NEAR_GAP,
    OK,
    PAST_END,
    REF_MISMATCH,
    Contig,
    Edit,
    Edits,
    check_ref,
    to_codes,
)
from scanner.core.bases import N, decode
from scanner.core.errors import ScanError
from scanner.formats.contigs import Genome
from scanner.formats.vcf import NO_CONTIG, Order, Record, Variants
from scanner.genome.assemblies import known_assemblies, plain_name, spellings, suggest_assembly
from scanner.genome.contig_names import match_names, unambiguous_aliases

logger = logging.getLogger(__name__)

AMBIGUOUS_REF = "ambiguous_ref"
OTHER_MITOCHONDRION = "other_mitochondrion"

# On another assembly three REFs in four are wrong; where either allele may be REF, one in two.
MAX_MISFIT_SHARE = 0.25
MIN_MISMATCHES = 5  # unless they are most of the file
MIN_MISMATCHES_OF_BOTH = 3
_ENOUGH_TO_JUDGE = 200
_MOSTLY = 0.8  # of the mismatches; on another assembly, a cause explains half at most
_ENOUGH_TO_SHOW_ORDER = 20
_PLACEHOLDER_LENGTHS = (0, 2**29 - 1, 2**29, *range(2**31 - 3, 2**31 + 1))
_HG19_MITOCHONDRION = 16_571  # UCSC's; genotyping arrays and GRCh37 have another
_COMPLEMENT = str.maketrans("ACGTacgt", "TGCAtgca")

_SWAPPED = (
    "are REF and ALT swapped (bcftools norm -c s mends a VCF; in a table, call them allele1 and "
    "allele2)"
)
_FROM_ZERO = "do its positions count from 0 (in a table, call them pos0)"
_OTHER_STRAND = "are some alleles on the minus strand, which is never guessed (see plink --flip)"


class Matcher:
    def __init__(
        self,
        genome: Genome,
        assembly: str | None,
        variants: Variants,
        flank: int,
        uncovered: Container[str] = (),
    ):
        """`uncovered` are the contigs of whose chromatin nothing is known, where it is needed."""
        self._uncovered = uncovered
        self._genome, self._assembly, self._file, self._flank = genome, assembly, variants, flank
        self._declared = variants.declared_lengths
        self._names: dict[str, str | None] = {}
        self._refs: Counter[str] = Counter()  # the records, by how their REF fits
        self._first: dict[str, Record] = {}
        self._statuses: Counter[str] = Counter()
        self._causes: Counter[str] = Counter()  # the mismatches, by what would explain them
        self._neither = 0  # the mismatches in which either allele might have been REF
        self._is_munged: bool | None = None if variants.may_be_munged else False
        self._decided: Counter[tuple[Order, bool]] = Counter()  # by whether they were swapped

    def matched(self, batches: Iterable[list[Record]]) -> Iterator[tuple[list[Record], Edits]]:
        """Yield the records, with the genome's allele as REF where the file leaves that open.

        Stay a batch ahead, so that a short file is judged whole before any of it is scored.
        """
        held: list[tuple[list[Record], Edits]] = []
        source = self._file.source
        for records in batches:
            held.append(self._batch(records))
            if self._statuses.keys() == {BAD_ALLELE}:
                first = records[0]
                raise ScanError(
                    f"{source} spells no allele in bases: {self._file.unit} {first.number} has "
                    f"{first.ref[:20]!r} and {first.alts[0][:20]!r}; write them as a VCF does"
                )
            if self._refs.total() >= _ENOUGH_TO_JUDGE:
                self._require_fit()
            if len(held) > 1:
                yield held.pop(0)
        if held and not self._names:
            raise ScanError(f"{source} gives no variant a chromosome and a position; add them")
        if any(name != own for name, own in self._names.items()):
            match_names(self._names, self._genome.lengths, source, self._aliases)
        self._require_fit()
        yield from held

    def report(self) -> None:
        """Say what was not scored."""
        for status in self._first:
            logger.warning(self._describe(status))
        if swapped := self._decided[Order.PROVISIONAL, True]:
            logger.info(f"the genome has the second allele of {swapped:,} variants, so that is REF")
        total, scored = self._statuses.total(), self._statuses[OK]
        reasons = "".join(f"; {n:,} {why}" for why, n in self._statuses.most_common() if why != OK)
        level = logging.INFO if scored else logging.WARNING
        logger.log(level, f"scored {scored:,} of {total:,} alleles{reasons}")

    def _batch(self, given: list[Record]) -> tuple[list[Record], Edits]:
        records, undecided = list(given), []
        found: Edits = [[] for _ in records]
        places = sorted((record.chrom, record.pos, index) for index, record in enumerate(records))
        for name, group in groupby(places, key=itemgetter(0)):
            contig = self._contig(name)
            for *_, index in group:
                records[index], fit = self._place(contig, records[index])
                found[index] = self._edits(contig, records[index], fit)
                if fit == AMBIGUOUS_REF:
                    undecided.append((index, contig))
        for index, contig in undecided:
            if (swap := self._is_always_swapped(records[index].order)) is not None:
                records[index] = _swapped(records[index]) if swap else records[index]
                found[index] = self._edits(contig, records[index], OK)
        self._statuses.update(it if isinstance(it, str) else OK for each in found for it in each)
        if self._is_munged is None:
            self._is_munged = self._shows_munging(records, found)
        return [*map(_with_other_effect, records)] if self._is_munged else records, found

    def _shows_munging(self, records: list[Record], found: Edits) -> bool:
        """MungeSumstats makes A1 the genome's allele, and A2 the effect allele."""
        scored = (it for it, its in zip(records, found, strict=True) if isinstance(its[0], Edit))
        is_ref = Counter(it.effect_allele == it.ref for it in scored)
        if is_munged := bool(_nearly_all(is_ref[False], is_ref[True])):
            logger.warning(
                f"{self._file.source}: A1 is the genome's allele throughout, as MungeSumstats "
                "writes it, so the effect allele is A2; if it is A1, call that column effect_allele"
            )
        return is_munged

    @cached_property
    def _aliases(self) -> dict[str, str]:
        aliases = unambiguous_aliases(self._genome.lengths, self._assembly)
        for code, name in self._file.contig_codes.items():
            if code in aliases and plain_name(aliases[code]) != code:
                del aliases[code]
                if own := aliases.get(plain_name(name)):
                    aliases[code] = own
        return aliases

    def _own_name(self, name: str) -> str | None:
        return name if name in self._genome.lengths else self._aliases.get(plain_name(name))

    def _contig(self, name: str) -> Contig | str:
        if name == NO_CONTIG:
            return "no_position"
        if (own := self._names.setdefault(name, self._own_name(name))) is None:
            return "unknown_contig"
        contig = Contig(self._genome, own)
        if not self._is_other_length(contig, self._declared.get(name, contig.length)):
            return contig
        if plain_name(own) == "M":  # hg19 and GRCh37 differ here alone
            return OTHER_MITOCHONDRION
        ends = {self._own_name(each) or each: length for each, length in self._declared.items()}
        raise ScanError(
            f"{self._file.source} declares {name} as {self._declared[name]:,} bp, but {own} is "
            f"{contig.length:,} bp long; {suggest_assembly(self._genome.lengths, ends)}"
        )

    def _is_other_length(self, contig: Contig, declared: int) -> bool:
        """PLINK does not know a contig's length, and declares its last position plus 1."""
        if declared == contig.length or declared in _PLACEHOLDER_LENGTHS:
            return False
        if not self._file.from_plink or declared > contig.length + 1:
            return True
        return any(
            known.length == declared and plain_name(contig.name) in spellings(known)
            for assembly in known_assemblies().values()
            for known in assembly.sequences
        )

    def _place(self, contig: Contig | str, record: Record) -> tuple[Record, str]:
        """Return the record as a VCF of this genome would have it, and how its REF fits."""
        is_insertion = not record.ref
        if is_insertion or not record.alts[0]:
            record = _with_base_before(contig, record)
        if isinstance(contig, str):
            return record, contig
        if not record.ref.isalpha() or all(map(alleles.without_sequence, record.alts)):
            return record, BAD_ALLELE
        start, ref = record.pos - 1, to_codes(record.ref)
        fit = check_ref(contig, start, ref)
        if is_insertion and fit == OK:  # the genome's own base is no evidence
            return record, fit
        if record.order is not Order.STATED and len(record.alts) == 1:
            record, fit = self._choose_ref(contig, record, fit)
        if fit in (OK, AMBIGUOUS_REF):
            self._refs[OK] += 1
        elif fit in (REF_MISMATCH, PAST_END):
            self._refs[fit] += 1
            self._first[fit] = min(record, self._first.get(fit, record), key=attrgetter("number"))
        if fit == REF_MISMATCH:
            self._neither += record.order is not Order.STATED
            self._causes.update(_causes(contig, record))
        return record, fit

    def _choose_ref(self, contig: Contig, record: Record, fit: str) -> tuple[Record, str]:
        ref, alt = to_codes(record.ref), to_codes(record.alts[0])
        if N in ref + alt:  # such as I and D
            return record, BAD_ALLELE
        is_renamed = contig.name != record.chrom and plain_name(contig.name) == "M"
        if is_renamed and contig.length == _HG19_MITOCHONDRION:
            return record, OTHER_MITOCHONDRION
        if ref == alt:
            return record, fit
        other = check_ref(contig, record.pos - 1, alt)
        if fit == other == OK:  # AT and A are a deletion or an insertion wherever AT stands
            return record, AMBIGUOUS_REF
        if OK in (fit, other):
            self._decided[record.order, other == OK] += 1
        if other == OK or (other, fit) == (NEAR_GAP, REF_MISMATCH):
            return _swapped(record), other
        return record, fit

    def _is_always_swapped(self, order: Order) -> bool | None:
        """Tell which allele is REF in 99% of the file so far, or None if neither is."""
        kept, swapped = self._decided[order, False], self._decided[order, True]
        if order is Order.PROVISIONAL and not swapped:
            return False
        return _nearly_all(kept, swapped)

    def _edits(self, contig: Contig | str, record: Record, fit: str) -> list[Edit | str]:
        if isinstance(contig, str):
            return [contig] * len(record.alts)
        if fit == OK and contig.name in self._uncovered:
            fit = "no_accessibility"
        if fit != OK:
            return [alleles.without_sequence(alt) or fit for alt in record.alts]
        start, ref = record.pos - 1, to_codes(record.ref)
        return [
            alleles.without_sequence(alt)
            or alleles.edit(contig, start, ref, to_codes(alt), self._flank)
            for alt in record.alts
        ]

    def _require_fit(self) -> None:
        past, wrong = self._refs[PAST_END], self._refs[REF_MISMATCH]
        too_many = past + wrong > MAX_MISFIT_SHARE * self._refs.total()
        beyond_chance = wrong >= MIN_MISMATCHES or self._neither >= MIN_MISMATCHES_OF_BOTH
        if too_many and (past or beyond_chance or wrong > self._refs[OK]):
            raise ScanError(self._describe(PAST_END if past else REF_MISMATCH))

    def _describe(self, status: str) -> str:
        record, lengths = self._first[status], self._genome.lengths
        contig, end = self._names[record.chrom] or "", record.pos + len(record.ref) - 1
        share = f"{self._refs[status]:,} of {self._refs.total():,} variants"
        first = f"first on {self._file.unit} {record.number}"
        cure = suggest_assembly(lengths, {contig: end})
        if status == PAST_END:
            return (
                f"{self._file.source}: {share} lie past a contig's end, {first}: it reaches "
                f"{contig}:{end:,}, but {contig} is {lengths[contig]:,} bp long; {cure}"
            )
        problem, given = "REF differs", record.ref[:20]
        if record.order is not Order.STATED:
            problem, given = "both alleles differ", f"{given} or {record.alts[0][:20]}"
        causes = [it for it, n in self._causes.items() if n > _MOSTLY * self._refs[status]]
        bases = decode(self._genome.read(contig, record.pos - 1, end)[:20])
        return (
            f"{self._file.source}: {problem} from the genome in {share}, {first}: "
            f"{contig}:{record.pos:,} is {bases}, not {given}; {', or '.join([*causes, cure])}"
        )


def _nearly_all(noes: int, ayes: int) -> bool | None:
    is_clear = noes + ayes >= _ENOUGH_TO_SHOW_ORDER and 100 * min(noes, ayes) <= noes + ayes
    return ayes > noes if is_clear else None


def _with_other_effect(record: Record) -> Record:
    other = record.alts[0] if record.effect_allele == record.ref else record.ref
    return record._replace(effect_allele=None if other == "." else other)


def _swapped(record: Record) -> Record:
    return record._replace(ref=record.alts[0], alts=[record.ref])


def _with_base_before(contig: Contig | str, record: Record) -> Record:
    """Spell an insertion or deletion that has an empty allele as a VCF does."""
    pos = record.pos - 1
    base = "N" if isinstance(contig, str) else "ACGTN"[contig.read(pos - 1, pos)[0]]
    alts = [base + record.alts[0]]
    return record._replace(pos=pos, ref=base + record.ref, alts=alts, order=Order.STATED)


def _causes(contig: Contig, record: Record) -> Iterator[str]:
    """Yield the mistakes, other than another assembly, that would explain a mismatch."""

    def is_at(start: int, *spellings: str) -> bool:
        return any(check_ref(contig, start, to_codes(it)) == OK for it in spellings)

    given = [record.ref] if record.order is Order.STATED else [record.ref, record.alts[0]]
    if is_at(record.pos - 1, record.alts[0]):
        yield _SWAPPED
    if is_at(record.pos, *given):
        yield _FROM_ZERO
    if is_at(record.pos - 1, *(it.translate(_COMPLEMENT)[::-1] for it in given)):
        yield _OTHER_STRAND
