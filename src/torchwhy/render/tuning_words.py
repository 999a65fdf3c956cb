"""The phrases that the terminal and the page of `tune` share."""

import difflib
import textwrap

from torchwhy.results.tuning import Change, Edit, Fit, Option, Rejected, Tuning
from torchwhy.wording import amount, counted, duration, percent, scaled, times

APART_HEADING = "Faster, but not recommended, since the results may change"
APART_HINT = "With --allow-drift these are kept too, and the search goes on from there."
_RESULTS = {
    "precision": "Lowers the precision",
    "different": "Changes the results by more than rounding does",
}


def speedup(ratio: float) -> str:
    return f"{times(ratio)}x"


def step_sentence(tuning: Tuning) -> str:
    effort = f"{counted(len(tuning.trials), 'timed run')} in {tuning.seconds:.0f} s"
    if tuning.speedup_range is None:
        return f"{duration(tuning.baseline_ms)} per step as it is ({effort})."
    low, high = map(speedup, tuning.speedup_range)
    basis = f"Confirmed in {tuning.confirming_runs} fresh runs" if tuning.confirming_runs else "Not confirmed"
    return f"From {duration(tuning.baseline_ms)} to {duration(tuning.tuned_ms)} per step. {basis}: {low} to {high}."


def money_sentence(tuning: Tuning) -> str:
    if tuning.money is None:
        return ""
    total, saved = tuning.money.total, tuning.money.savings[0]
    if not saved:
        return f"Cost: {amount(total)} per million steps."
    return f"Cost: from {amount(total)} to {amount(total - saved)} per million steps, which saves {amount(saved)}."


def remarks(change: Change) -> list[str]:
    found = [_results_sentence(change)]
    if change.compile_s is not None:
        setup = "Compiling" if change.name == "compile" else "Tuning its kernels"
        repaid = counted(change.repaid_after_steps or 0, "step")
        found.append(f"{setup} takes {change.compile_s:.1f} s, which is repaid after {repaid}.")
    return [*found, change.caution] if change.caution else found


def _results_sentence(change: Change) -> str:
    if change.results == "same":
        rounding = f", rounding aside (drift {change.drift:.0e})" if change.drift else ""
        return f"Same results in the steps that were run{rounding}."
    if change.results == "unknown":
        return "Its results could not be compared."
    if change.results == "random-stream":  # The drift between other batches says nothing of the change.
        return "Changes the random numbers or the batches that the model sees."
    if change.drift is None:
        return f"{_RESULTS[change.results]}; the drift could not be measured."
    size = percent(change.drift) if change.drift >= 0.02 else f"{change.drift * 100:.2g}%"
    return f"{_RESULTS[change.results]}: losses and outputs drift by up to {size}."


def edit_lines(edit: Edit) -> list[tuple[str, str]]:
    """Each line with its sign: `-`, `+`, or a space for an unchanged line next to an added one."""
    before = edit.before.split("\n")
    lines = textwrap.dedent(f"{edit.before}\n{edit.after}").split("\n")
    old, new = lines[: len(before)], lines[len(before) :]
    signed = [(line[0], line[1:]) for line in difflib.unified_diff(old, new, n=1, lineterm="")][2:]
    return [(sign, text.expandtabs(4)) for sign, text in signed if sign != "@"]


def rejection(rejected: Rejected) -> str:
    return rejected.reason if rejected.speedup is None else f"{speedup(rejected.speedup)}, {rejected.reason}"


def not_tried_sentence(tuning: Tuning) -> str:
    if not tuning.not_tried:
        return ""
    return f"Not tried{'' if tuning.interrupted else ', for lack of budget'}: {', '.join(tuning.not_tried)}."


def fit_table(fit: Fit) -> tuple[list[str], list[list[str]]]:
    """The last column has no title, and says why an option won or could not."""

    def row(option: Option) -> list[str]:
        metric = ["" if option.metric is None else f"{option.metric:.4g}"] if fit.metric else []
        return [
            option.label,
            duration(option.step_ms) if option.step_ms else "",
            f"{option.samples_per_s:,.{0 if option.samples_per_s >= 100 else 1}f}" if option.samples_per_s else "",
            scaled(option.memory_bytes, "B") if option.memory_bytes else "",
            *metric,
            "best" if option == fit.best else option.excluded or "",
        ]

    return ["", "step", "samples/s", "memory", *([fit.metric] if fit.metric else []), ""], list(map(row, fit.options))
