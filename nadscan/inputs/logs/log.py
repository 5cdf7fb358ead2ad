"""A log that has been read, and waits on a shelf for the run's other logs."""

from dataclasses import dataclass, field

from nadscan.inputs.logs.batch import Batch
from nadscan.inputs.logs.clues import Clues
from nadscan.inputs.report import InputReport
from nadscan.work.shelf import Kept, Shelf


@dataclass
class Log:
    report: InputReport
    clues: Clues = field(default_factory=Clues)
    plain: list[tuple[Kept[Batch], int]] = field(default_factory=list)  # With their rows.
    with_features: list[Kept[Batch]] = field(default_factory=list)

    def add(self, batch: Batch, shelf: Shelf) -> None:
        self.clues += Clues.of(batch)
        if batch.features is None:
            self.plain.append((shelf.keep(batch), len(batch.records)))
        else:
            self.with_features.append(shelf.keep(batch))
