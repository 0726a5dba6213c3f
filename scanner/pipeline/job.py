"""All that a task is told about a scan. It reads the rest from the store."""

import uuid
from dataclasses import dataclass, field

from scanner.genome.genome_file import GenomeFile
from scanner.store.storage import Location
from scanner.version import VERSION


@dataclass(frozen=True)
class Job:
    store: Location
    scan_id: str
    genome: GenomeFile
    engine: str
    device: str  # as asked for; each worker of a cluster makes its own choice
    version: str = VERSION
    # Workers keep what they opened for a job, and a later run must not be given that.
    run: str = field(default_factory=lambda: uuid.uuid4().hex)
