"""Small readers of results, shared by the tests."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
GPU_FIXTURES = ROOT / "tests" / "fixtures" / "gpu"
FIGURES = ["calls", "self_cpu_us", "cpu_total_us", "self_device_us", "device_total_us"]


def ledger_us(result):
    return {cause: round(ms * 1000, 3) for cause, ms in result.ledger_ms.items()}


def codes(result):
    return [note.code for note in result.health]


def statuses(result):
    return [step.status for step in result.steps]


def rows(table):
    """Name to calls, self CPU, CPU total, self device and device total."""
    return {name: figures for name, *figures in zip(*(table.columns[c] for c in ["name", *FIGURES]), strict=True)}
