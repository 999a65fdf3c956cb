"""A lesson as text, as a page and as JSON."""

import math
from collections.abc import Iterator

import msgspec

from torchwhy.lab.lesson import Lesson
from torchwhy.lab.observations import legend
from torchwhy.lab.trial import Trial
from torchwhy.render import formats
from torchwhy.render.plot import Axis, Series
from torchwhy.render.style import Style, bar, fit, paragraphs
from torchwhy.render.table_text import table_text
from torchwhy.wording import counted, duration, percent, printable

LESSON_PAGE = "lesson.html"
TABLE_ROWS, CHAIN_ROWS = 8, 14
_BAR = 20
_TABLE_KEY = (
    "Self CPU leaves out the operators that a row calls, and CPU total includes them. Both are sums over all calls. "
    "ProfilerStep* is the whole step, and its self time is what lies between operators."
)


def lesson_text(question: str, lesson: Lesson, style: Style) -> str:
    folder = lesson.subject.folder.parent
    names = [trial.folder.name for trial in lesson.trials]
    stem = names[0] if len(names) == 1 else "NAME"
    kept = [
        f"Kept in {printable(str(folder))}:",
        *style.wrap(
            f"{LESSON_PAGE}, and {stem}.txt (table), {stem}.json (trace) and {stem}.html (report)"
            f"{' for each trial' * (len(names) > 1)}",
            "  ",
        ),
    ]
    sections = [
        style.wrap(question, "Question: ", look="bold") + style.wrap(_setup(lesson), "Measured: "),
        *([*style.wrap(heading, look="bold"), *body.splitlines()] for heading, body in _exhibits(lesson, style)),
        _results(lesson, style),
        style.wrap(lesson.warning, look="yellow") + style.wrap(lesson.answer, "Answer: ", look="bold"),
        *([style.paint(point.topic, "cyan"), *style.wrap(point.text, "  ")] for point in lesson.points),
        [*(style.paint(line, "dim") for line in kept), f"Next: torchwhy {lesson.next_command}"],
    ]
    return paragraphs(sections)


def _setup(lesson: Lesson) -> str:
    return f"{lesson.setup}, on {lesson.subject.explanation.subject.name}."


def _exhibits(lesson: Lesson, style: Style) -> Iterator[tuple[str, str]]:
    """Without their footers, which speak of the options of another command."""

    def rows(trial: Trial, limit: int, tree: bool) -> str:
        return table_text(trial.table(tree=tree), style, limit).partition("\n\n")[0]

    key = style.wrap(_TABLE_KEY, look="dim")
    for trial in lesson.shown:
        about = f"{trial.title}, {counted(len(trial.steps), 'profiled step')}"
        if trial is lesson.shown[0]:
            yield f"The table ({about})", "\n".join([rows(trial, TABLE_ROWS, False), *key])
        yield f"The dispatch chain, with callees indented ({about})", rows(trial, CHAIN_ROWS, True)


def _results(lesson: Lesson, style: Style) -> list[str]:
    """One row for each trial. In a sweep the bars are the plot: time on a log scale, and the share of compute."""
    trials, sweep = lesson.trials, lesson.sweep
    width = max(len(trial.title) for trial in trials) + 2
    times = [trial.explanation.step_ms for trial in trials]
    size = max(min(_BAR, (style.width - width - 32) // 2), 6)
    lengths = [math.log(2 * ms / min(times)) if sweep else ms for ms in times]
    head = f"{'':<{width}}{'Step':>8} {'(log scale)' * bool(sweep):<{size}}  {'Compute':<{size + 5}}  Bound by"
    lines = [style.paint(head, "bold")]
    for row, (trial, length) in enumerate(zip(trials, lengths, strict=True)):
        if sweep and sweep.crossover and sweep.sizes[row] == sweep.crossover[1]:
            lines.append(style.paint(" crossover ".center(len(head), "-"), "yellow"))
        step = f"{duration(times[row]):>8} {style.paint(bar(length / max(lengths), size), 'blue')}"
        compute = f"{percent(trial.share('compute')):>4} {style.paint(bar(trial.share('compute'), size), 'green')}"
        lines.append(f"{fit(trial.title, width)}{step}  {compute}  {trial.explanation.verdict}")
    return [*lines, *style.wrap(legend(lesson.subject), look="dim")]


def lesson_html(question: str, lesson: Lesson) -> str:
    from torchwhy.render.page import render_page

    plots = []
    if sweep := lesson.sweep:
        x = Axis("Size", sweep.sizes[0], max(sweep.sizes[-1], 2 * sweep.sizes[0]), sweep.sizes, log=True)
        steps = list(zip(sweep.sizes, lesson.trials, strict=True))
        times = Series("step time", [(size, trial.explanation.step_ms) for size, trial in steps])
        shares = [Series(c, [(size, trial.share(c)) for size, trial in steps], c) for c in ("overhead", "compute")]
        axes = (
            Axis.logarithmic("Time per step", [ms for _, ms in times.points], duration),
            Axis("Share of the step", 0, 1, [0, 0.25, 0.5, 0.75, 1], percent),
        )
        for series, y in zip(([times], shares), axes, strict=True):
            middle = [math.sqrt(math.prod(sweep.crossover))] if sweep.crossover else []
            series += [Series("crossover", [(at, y.low), (at, y.high)], "muted", "dashes") for at in middle]
            plots.append((series, x, y))
    return render_page(
        "lesson.html",
        question=question,
        setup=_setup(lesson),
        lesson=lesson,
        legend=legend(lesson.subject),
        plots=plots,
        longest_ms=max(trial.explanation.step_ms for trial in lesson.trials),
        exhibits=[(heading, body.splitlines()) for heading, body in _exhibits(lesson, Style(width=140))],
    )


def lesson_json(question: str, lesson: Lesson) -> str:
    """The subject's explanation, as `explain --json` gives it, with the lesson under one more key."""
    trials = [
        {
            "name": trial.title,
            "folder": str(trial.folder),
            "verdict": trial.explanation.verdict,
            "step_ms": trial.explanation.step_ms,
            "ledger_ms": trial.explanation.ledger_ms,
        }
        for trial in lesson.trials
    ]
    told = {"question": question, "setup": lesson.setup, "answer": lesson.answer, "points": lesson.points}
    lab = {
        **told,
        "subject": lesson.subject.title,
        "trials": trials,
        "sweep": lesson.sweep,
        "warning": lesson.warning or None,
    }
    return formats.to_json({**msgspec.to_builtins(lesson.subject.explanation), "lab": lab})
