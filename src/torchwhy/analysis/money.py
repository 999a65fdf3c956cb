"""Time in money or energy."""

MS_PER_HOUR = 3.6e6


def cost_per_million(ms: float, per_hour: float) -> float:
    """Of a million steps or tokens that take this long each."""
    return ms * 1e6 / MS_PER_HOUR * per_hour
