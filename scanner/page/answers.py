"""The page, and the answers to what it asks. They are read from the store, and need no file."""

import json
import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import jinja2
import msgspec
import numpy as np

from scanner.core.bases import decode
from scanner.core.errors import ScanError
from scanner.core.spans import Intervals, merge, subtract
from scanner.formats.contigs import Genome
from scanner.formats.intervals import IntervalRows
from scanner.genome.genes import Genes
from scanner.models.families import find_factor
from scanner.motifs.logos import COLOURS as BASE_COLOURS
from scanner.page import sites
from scanner.page.locus_search import MAX_TEXT, Found, LocusSearch
from scanner.page.server import Reply, Routes
from scanner.store.queries import Store
from scanner.view.content import COLOURS, Locus, ShownFactor
from scanner.view.profiles import gaps_of_n, nearest_scanned, track_profile, unscanned
from scanner.view.user_tracks import IntervalTrack, SignalTrack, UserTrack, gene_track

_DATA = Path(__file__).parent / "data"
_ASSET_TYPES = {".js": "text/javascript", ".css": "text/css"}
_BEST_SITES = 100
_MAX_INTERVALS = 1500  # more are drawn as the stretches that they cover

Answer = dict[str, Any]
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Question(msgspec.Struct):
    """Positions count from 0, and the end is excluded."""

    track: _Count = 0  # the number of a factor, or of a track of the user's
    contig: str = ""
    start: _Count = 0
    end: _Count = 0
    columns: Annotated[int, msgspec.Meta(gt=0, le=2**14)] = 1  # that the range is drawn in
    text: str = ""

    @property
    def bases_per_column(self) -> float:
        return (self.end - self.start) / self.columns


class Page:
    def __init__(
        self,
        store: Store,
        genome: Genome,
        factors: Sequence[ShownFactor],
        genes: Genes | None,
        tracks: Sequence[UserTrack],
    ) -> None:
        self._store, self._genome, self._factors, self._tracks = store, genome, factors, tracks
        self._layout = store.layout
        self._contigs = {name: number for number, name in enumerate(self._layout.names)}
        self._genes = gene_track(genome.lengths, genes) if genes else None
        intervals = [it for it in tracks if isinstance(it, IntervalTrack)]
        names = [it.result.model.name for it in factors]
        self._search = LocusSearch(genome.lengths, names, genes, intervals)
        self._explaining = threading.Lock()
        self.index = sites.SiteIndex(factors, self._layout.lengths)

    def close(self) -> None:
        self.index.close()

    def routes(self, opening: str, shown: int) -> Routes:
        """The page opens as on a search for `opening`, with so many of the first factors."""
        files = {
            path.name: Reply(_ASSET_TYPES[path.suffix], path.read_text(encoding="utf-8"))
            for path in _DATA.iterdir()
            if path.suffix in _ASSET_TYPES
        }
        files[""] = self._html(opening, shown)
        files["alive"] = Reply("application/json", "{}")
        files["record"] = Reply("application/json", json.dumps(self._store.record, indent=1))
        answers = (
            self.find,
            self.reference,
            self.genes,
            self.track,
            self.factor,
            self.here,
            self.best,
        )
        return {
            **{name: partial(lambda reply, _: reply, reply) for name, reply in files.items()},
            **{answer.__name__: partial(_as_json, answer) for answer in answers},
            # A browser shows the first while it waits for the second.
            "explanation": lambda query: _rendered("waiting.html", site=query.get("site", "")),
            "explained": self._explanation,
        }

    def _html(self, opening: str, shown: int) -> Reply:
        header = self._store.header
        return _rendered(
            "page.html",
            title=self._store.path.name,
            genome=self._genome.path.name,
            header=header,
            cell_type=header.accessibility and Path(header.accessibility.path).name,
            bases=f"{self._layout.total_bases:,}",
            has_genes=bool(self._genes),
            has_track=any(it.track for it in self._factors),
            has_indirect=any(it.indirect for it in self._factors),
            hides_indirect=any(
                it.result.model.own_sites and not it.indirect for it in self._factors
            ),
            settings={
                "title": self._store.path.name,
                "opening": opening,
                "shown": shown,
                "factors": [*map(_introduced, self._factors)],
                "tracks": [
                    {"name": it.name, "is_signal": isinstance(it, SignalTrack)}
                    for it in self._tracks
                ],
                "has_genes": bool(self._genes),
                "has_cell_type": bool(header.accessibility),
                "colours": [f"rgb({it})" for it in COLOURS],
                "base_colours": dict(zip("ACGT", BASE_COLOURS, strict=True)),
            },
        )

    def _range(self, asked: Question) -> tuple[int, int, int]:
        if not asked.start < asked.end <= self._genome.lengths[asked.contig]:
            raise IndexError("no such range")
        return self._contigs[asked.contig], asked.start, asked.end

    def _site(self, name: str) -> Answer | None:
        for number, contig, summit in self._search.peak_names(name):
            peaks = self.index.peaks(number)
            if (row := sites.row_of(peaks, self._contigs[contig], summit)) is not None:
                site = sites.site_details(self._factors[number], self._genome, peaks, row)
                return site | {"factor": number}
        return None

    def find(self, asked: Question) -> Answer:
        if not 0 < len(text := asked.text.strip()) <= MAX_TEXT:
            raise ScanError("type a gene, a range or the name of a peak")
        if site := self._site(text):
            found = Found(Locus(site["contig"], site["start"], site["end"]))
        elif names := self._search.peak_names(text):
            (number, contig, summit), *_ = names
            factor = self._factors[number]
            is_hidden = text.endswith("_indirect") and not factor.indirect
            cure = "--indirect" if is_hidden else "a lower --threshold"
            note = f"{factor.name} has no such peak in this view of the store; {cure} may show it"
            found = Found(Locus(contig, summit, summit + 1), note=note)
        else:
            found = self._search.find(text)
        return self._place(found.locus) | {
            "is_feature": found.is_feature,
            "note": found.note,
            "site": site,
        }

    def _place(self, locus: Locus) -> Answer:
        return locus._asdict() | {"length": self._genome.lengths[locus.contig]}

    def reference(self, asked: Question) -> Answer:
        """The bases, if each has room to be drawn, and what was not scanned."""
        gaps = unscanned(self._layout, *self._range(asked))
        has_room = asked.bases_per_column <= 1
        bases = decode(self._genome.read(asked.contig, asked.start, asked.end)) if has_room else ""
        return {"bases": bases, "unscanned": _visible(gaps, asked)}

    def genes(self, asked: Question) -> Answer:
        """The genes in the range, and the nearest on each side of it."""
        if not self._genes:
            raise LookupError("no genes")
        self._range(asked)
        before = self._genes.rows(asked.contig, 0, asked.start)
        before = before[before["end"] <= asked.start]
        after = self._genes.rows(asked.contig, asked.end, self._genome.lengths[asked.contig])
        beside = [before[before["end"].argsort()[-1:]], after[after["start"] >= asked.end][:1]]
        return _intervals(self._genes, asked) | {"beside": _listed(np.concatenate(beside))}

    def track(self, asked: Question) -> Answer:
        """One of the user's own."""
        self._range(asked)
        if isinstance(track := self._tracks[asked.track], IntervalTrack):
            return _intervals(track, asked)
        values = track.values(asked.contig, asked.start, asked.end, asked.columns)
        return {
            "covered": track.covers(asked.contig),
            "values": [it if math.isfinite(it) else None for it in values.tolist()],
        }

    def factor(self, asked: Question) -> Answer:
        """A factor's track and peaks."""
        factor, place = self._factors[asked.track], self._range(asked)
        peaks = self.index.peaks(asked.track)
        peaks = peaks[sites.rows_within(peaks, *place)]
        listed = sites.described(factor, sites.thinned(peaks, max(int(asked.bases_per_column), 1)))
        if asked.bases_per_column <= 4:
            for peak in listed:
                match = sites.motif_match(factor, self._genome, peak)
                peak["motif"] = match and match._asdict()
        gaps = unscanned(self._layout, *place)
        answer: Answer = {"peaks": listed, "unscanned": _visible(gaps, asked)}
        if factor.track:
            profile = track_profile(factor.result, *place, asked.columns)
            answer["profile"] = profile._asdict() | {"heights": profile.heights.tolist()}
            unscored = subtract(profile.without_value(), gaps)
        else:
            unscored = gaps_of_n(self._genome, self._layout, *place)
        return answer | {"unscored": _visible(unscored, asked)}

    def here(self, asked: Question) -> Answer:
        """The factors that have a peak in the range, the strongest first."""
        place, found, unread, faults = self._range(asked), [], [], {}
        for number, outline in enumerate(self.index.outlines):
            if not outline.done():
                unread.append(number)
            elif error := outline.exception():
                faults[number] = str(error)
            elif best := outline.result().strongest(*place):
                found.append((number, best))
        found.sort(key=lambda it: -it[1].logit)
        nearest, start, end = nearest_scanned(self._layout, *place[:2])
        # The genome is read only where an empty list would pass for sequence that nothing binds.
        is_empty = not (found or unread)
        n_bases = np.diff(gaps_of_n(self._genome, self._layout, *place)).sum() if is_empty else 0
        return {
            "factors": [
                {"factor": number, "sites": best.of, "indirect": best.indirect}
                | {"probability": sites.rounded_probability(best.logit)}
                for number, best in found
            ],
            "unread": unread,
            "faults": faults,
            "unscanned": int(np.diff(unscanned(self._layout, *place)).sum()),
            "n_bases": int(n_bases),
            "nearest_scanned": self._place(Locus(self._layout.names[nearest], start, end)),
        }

    def best(self, asked: Question) -> Answer:
        """A factor's best peaks: in the range, or without one in the whole scan."""
        factor, peaks = self._factors[asked.track], self.index.peaks(asked.track)
        if asked.contig:
            peaks = peaks[sites.rows_within(peaks, *self._range(asked))]
        return {
            "count": len(peaks),
            "peaks": sites.described(factor, sites.strongest(peaks, _BEST_SITES)),
            "density": None if asked.contig else sites.density(factor, peaks),
        }

    def _explanation(self, query: dict[str, str]) -> Reply:
        from scanner.analysis.explain.explanation import explain  # which imports pandas

        try:
            if not (site := self._site(query.get("site", ""))):
                return Reply("text/plain", "No peak has that name.", 404)
            part = site["motif"] or site
            columns = [("chrom", "O"), ("start", "i8"), ("end", "i8")]
            region = np.array([(site["contig"], part["start"], part["end"])], columns)
            model = self._factors[site["factor"]].result.model
            with self._explaining:
                explained = explain(
                    model=model,
                    genome=self._genome.path,
                    regions=region,
                    sites_only=True,
                    quiet=True,
                )
        except ScanError as error:
            return Reply("text/plain", f"This site cannot be explained: {error}.", 500)
        return Reply("text/html", explained.html)


def _rendered(template: str, **values: Any) -> Reply:
    source = (_DATA / template).read_text(encoding="utf-8")
    return Reply("text/html", jinja2.Template(source, autoescape=True).render(**values))


def _as_json(answer: Callable[[Question], Answer], query: dict[str, str]) -> Reply:
    try:
        found = answer(msgspec.convert(query, Question, strict=False))
    except ScanError as error:  # the page shows it
        found = {"fault": str(error)}
    except (LookupError, msgspec.ValidationError):
        return Reply("text/plain", "The page asks no such question.", 400)
    return Reply("application/json", json.dumps(found, separators=(",", ":")))


def _introduced(factor: ShownFactor) -> Answer:
    model, record = factor.result.model, factor.result.scan.record
    known = find_factor(model.card.get("factor", model.name))
    return {
        "name": factor.name,
        "aliases": known.aliases if known else (),
        "family": known.family if known else model.card.get("family"),
        "binds_dna": known.binds_dna if known else model.card.get("binds_dna", True),
        "threshold": factor.threshold,
        "has_track": record.has_track,
        "has_motif": bool(model.motif),
        "record": [
            ("Model", f"{factor.name} ({model.architecture}), checksum {model.checksum[:12]}"),
            ("Version", f"tfbs-scan {record.versions['tfbs-scan']}"),
            ("Started", record.started),
            ("Finished", record.finished),
        ],
    }


def _visible(spans: Intervals, asked: Question) -> list[list[int]]:
    return spans[np.diff(spans)[:, 0] >= asked.bases_per_column].tolist()


def _listed(rows: IntervalRows) -> list[Answer]:
    columns = ["name", "start", "end", "strand"]
    return [dict(zip(columns, row, strict=True)) for row in rows[columns].tolist()]


def _intervals(track: IntervalTrack, asked: Question) -> Answer:
    rows, covered = track.rows(asked.contig, asked.start, asked.end), track.covers(asked.contig)
    if len(rows) <= _MAX_INTERVALS:
        return {"covered": covered, "intervals": _listed(rows)}
    step = max(int(asked.bases_per_column), 1)
    columns = np.column_stack([rows["start"] // step, -(-rows["end"] // step)])
    return {"covered": covered, "stretches": (merge(columns) * step).tolist()}
