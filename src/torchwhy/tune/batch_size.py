"""The search for a DataLoader's batch size: double or halve it, then close in on the limit."""

from collections.abc import Iterator

from torchwhy.results.tuning import Edit, Setting
from torchwhy.tune.bench import Bench, Variant
from torchwhy.tune.fit import Fitting, learning_rate_advice
from torchwhy.tune.fixes import editor_for

LEAST_GAIN = 1.03
MAX_IDLE_DOUBLINGS = 2
BISECTIONS = 2
ALIGNMENT = 8


class BatchSize(Fitting):
    def __init__(self, bench: Bench, start: Variant, size: int) -> None:
        super().__init__(bench, start)
        self._size = size

    def _variant(self, size: int) -> Variant:
        return self.start.changed(f"batch size {size}", "batch-size", size, (self._size, size))

    def settings(self, variant: Variant) -> dict[str, Setting]:
        return {"batch-size": variant.shown.get("batch-size", self._size)}

    def label(self, variant: Variant) -> str:
        return f"batch size {self._size}, as it is" if variant is self.start else variant.label

    def order(self, variant: Variant) -> float:
        return int(variant.shown["batch-size"])

    def proposals(self) -> Iterator[Variant]:
        fits, too_large = (0, self._size) if self.score(self.start) is None else (self._size, 0)
        best, idle = self.score(self.start) or 0, 0
        samples = self.start.reports[0].samples_per_step or 0
        while not too_large:
            yield (variant := self._variant(2 * fits))
            if (score := self.score(variant)) is None:
                too_large = 2 * fits
                break
            idle = 0 if score > best + (LEAST_GAIN - 1) * abs(best) else idle + 1
            samples, before = variant.reports[0].samples_per_step or 0, samples
            if idle == MAX_IDLE_DOUBLINGS or samples < 1.1 * before:  # or one batch holds the whole dataset
                return
            fits, best = 2 * fits, max(best, score)
        while not fits and too_large > 1:
            yield (variant := self._variant(too_large // 2))
            fits, too_large = (0, too_large // 2) if self.score(variant) is None else (too_large // 2, too_large)
        for _ in range(BISECTIONS):
            middle = (fits + too_large) // 2
            middle -= middle % ALIGNMENT if middle >= 4 * ALIGNMENT else 0
            if middle <= fits:
                return
            yield (variant := self._variant(middle))
            fits, too_large = (fits, middle) if self.score(variant) is None else (middle, too_large)

    def advice(self, best: Variant) -> tuple[list[str], list[Edit]]:
        size = int(best.shown["batch-size"])
        advice = editor_for(best).advise("batch-size", size)
        words = [] if advice.edits else [advice.fix]
        if best.reports[0].job.trains:
            words.append(learning_rate_advice(size / self._size))
        return words, advice.edits
