"""Whether any command grows faster than its input, on traces that are extreme in one way each.

    python benchmarks/growth.py [--events N] [WORD...]

Each cell is the time on four times the events over the time on N, start-up left out: 4 is linear, and 16 quadratic.
"""

import argparse

import shapes
from commands import calls
from scale import made
from speed import heading, measure, row

COMMANDS = [
    "`explain`",
    "`table`",
    "`table --tree`",
    "`report`",
    "`export`",
    "`diff`, with itself",
    "`critical_path()`",
]
START_UP_EVENTS = 300


def least_seconds(command):
    """None where the input is past a stated limit."""
    runs = [measure(command, must_work=False) for _ in range(2)]
    return min(took for took, _ in runs) if all(runs) else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("words", nargs="*")
    options = parser.parse_args()
    heading("Trace", *COMMANDS)
    for shape in shapes.SHAPES:
        if options.words and not any(word in shape for word in options.words):
            continue
        sizes = START_UP_EVENTS, options.events, 4 * options.events
        commands = [calls(made(shapes.written, shape, count)) for count in sizes]
        times = ([least_seconds(each[name]) for each in commands] for name in COMMANDS)
        row(shape, *(f"{(large - idle) / (small - idle):.1f}" if large else "-" for idle, small, large in times))


if __name__ == "__main__":
    main()
