"""The answer of `tune` as one page, with a plot of its runs."""

from collections.abc import Callable

from torchwhy.render import tuning_words
from torchwhy.render.page import render_page
from torchwhy.render.plot import Axis, Series
from torchwhy.render.words import place_phrase
from torchwhy.results.tuning import Trial, Tuning
from torchwhy.wording import duration, scaled


def tuning_html(tuning: Tuning) -> str:
    plots = [_plot(tuning, "Time per step", lambda trial: trial.step_ms, lambda ms: duration(ms) if ms else "0")]
    if tuning.fit:
        plots.append(_plot(tuning, "Samples per second", lambda trial: trial.samples_per_s, "{:,.0f}".format))
        plots.append(_plot(tuning, tuning.fit.metric or "", lambda trial: trial.metric, "{:.4g}".format))
    return render_page(
        "tune.html",
        tuning=tuning,
        words=tuning_words,
        place_phrase=place_phrase,
        plots=[plot for plot in plots if plot[0]],
        runs=list(map(_row, tuning.trials)),
    )


def _plot(
    tuning: Tuning, title: str, figure: Callable[[Trial], float | None], label: Callable[[float], str]
) -> tuple[list[Series], Axis, Axis]:
    chosen = {change.name: change.value for change in tuning.changes}
    best = tuning.fit.best.settings if tuning.fit and tuning.fit.best else {}
    groups: dict[tuple[str, str], list[tuple[Trial, float]]] = {
        ("The script as it is", "muted"): [],
        ("Trials", "accent"): [],
        ("Recommended", "compute"): [],
    }
    for trial in tuning.trials:
        if (value := figure(trial)) is not None:
            kind = 0 if not trial.settings else 2 if trial.settings in (chosen, chosen | best) else 1
            list(groups.values())[kind].append((trial, value))
    series = [
        Series(
            name,
            [(trial.number, value) for trial, value in points],
            color,
            "dots",
            [f"{trial.label}: {label(value)}" for trial, value in points],
        )
        for (name, color), points in groups.items()
        if points
    ]
    count = len(tuning.trials)
    runs = Axis("Run", 0.5, count + 0.5, range(1, count + 1, count // 16 + 1))
    return series, runs, Axis.linear(title, (value for each in series for _, value in each.points), label)


def _row(trial: Trial) -> list[str]:
    outcome = "" if trial.status == "ok" else ": ".join(filter(None, [trial.status, trial.detail]))
    return [
        str(trial.number),
        trial.label,
        outcome or trial.role + ", on a busy machine" * trial.crowded,
        duration(trial.step_ms) if trial.step_ms else "",
        f"{trial.steps:,}" if trial.steps else "",
        scaled(trial.memory_bytes, "B") if trial.memory_bytes else "",
    ]
