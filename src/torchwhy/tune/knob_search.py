"""The search over the script's own flags. Optuna chooses the values."""

import itertools
import math
import shlex
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from torchwhy.errors import TorchwhyError
from torchwhy.results.tuning import Edit, Setting
from torchwhy.tune.bench import Variant
from torchwhy.tune.fit import Fitting, learning_rate_advice
from torchwhy.tune.knobs import Knob

if TYPE_CHECKING:
    import optuna

MAX_TRIALS = 100
MAX_ASKED = 1000  # Optuna may ask for the same values again, which costs no run.
SMALL_GRID = 12
RANDOM_TRIALS = 5


def require_optuna() -> None:
    if find_spec("optuna") is None:
        raise TorchwhyError("--knob needs Optuna. Install it with: pip install optuna")


class KnobSearch(Fitting):
    def settings(self, variant: Variant) -> dict[str, Setting]:
        return variant.shown

    def proposals(self) -> Iterator[Variant]:
        import optuna

        knobs = self.bench.goals.knobs
        size = math.prod(knob.size for knob in knobs)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=0)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        if size <= SMALL_GRID:
            for values in itertools.product(*map(_all_values, knobs)):
                study.enqueue_trial({knob.name: value for knob, value in zip(knobs, values, strict=True)})
        seen: dict[tuple[str, ...], Variant] = {}
        for _ in range(MAX_ASKED):
            if len(seen) >= min(size, MAX_TRIALS):
                return
            trial = study.ask()
            chosen = tuple(_suggest(trial, knob) for knob in knobs)
            if chosen not in seen:
                seen[chosen] = self._variant(chosen)
                yield seen[chosen]
            score = self.score(seen[chosen])
            # The sampler ignores a failed trial, but steers away from a pruned one.
            study.tell(trial, score, optuna.trial.TrialState.PRUNED if score is None else None)

    def _variant(self, values: tuple[str, ...]) -> Variant:
        command, words, shown = self.start.command, [], {}
        for knob, value in zip(self.bench.goals.knobs, values, strict=True):
            words += knob.words(command, value)
            command = knob.set(command, value)
            shown[knob.name] = _typed(value)
        return Variant(shlex.join(words), command, {}, shown)

    def advice(self, best: Variant) -> tuple[list[str], list[Edit]]:
        goals, words = self.bench.goals, [f"Run the script with {best.label}."]
        before, after = (variant.reports[0].samples_per_step for variant in (self.start, best))
        has_rate = any(knob.is_learning_rate for knob in goals.knobs)
        is_resized = any(knob.is_batch_size for knob in goals.knobs) and before and after and before != after
        if is_resized and before and after and best.reports[0].job.trains and not has_rate:
            words.append(learning_rate_advice(after / before))
        if goals.metric:
            words.append(f"Each {goals.metric.name} is from one run with one seed, so close figures may swap places.")
        elif not all(knob.is_batch_size for knob in goals.knobs):
            words.append("Only speed was judged, and a smaller model is always faster. Hold its quality with --metric.")
        return words, []


def _all_values(knob: Knob) -> "tuple[str, ...] | range":
    return knob.choices or range(int(knob.low), int(knob.high) + 1)


def _suggest(trial: "optuna.Trial", knob: Knob) -> str:
    if knob.choices:
        return trial.suggest_categorical(knob.name, knob.choices)
    if knob.is_whole:
        return str(trial.suggest_int(knob.name, int(knob.low), int(knob.high), log=knob.log))
    return f"{trial.suggest_float(knob.name, knob.low, knob.high, log=knob.log):.3g}"


def _typed(value: str) -> Setting:
    for kind in (int, float):
        try:
            return kind(value) if math.isfinite(kind(value)) else value
        except ValueError:
            continue
    return value
