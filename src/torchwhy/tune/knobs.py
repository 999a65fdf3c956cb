"""The script's own flags, as things to search."""

import math
import re

import msgspec

from torchwhy.errors import TorchwhyError

_USAGE = "--knob takes NAME=A,B,C or NAME=LOW:HIGH, with :log for a logarithmic scale"
_WIDE_RANGE = 100  # From here on, a range is searched on a logarithmic scale unasked.


class Knob(msgspec.Struct, frozen=True):
    name: str
    choices: tuple[str, ...] = ()
    low: float = 0
    high: float = 0
    log: bool = False

    @classmethod
    def parse(cls, text: str) -> "Knob":
        name, _, values = text.partition("=")
        if not name.strip("-") or not values:
            raise TorchwhyError(f"{_USAGE}, not {text!r}.")
        if "," in values or ":" not in values:
            return cls(name, tuple(dict.fromkeys(filter(None, map(str.strip, values.split(","))))) or ("",))
        ends = values.removesuffix(":log").split(":")
        try:
            low, high = map(int if all(re.fullmatch(r"-?\d+", end) for end in ends) else float, ends)
        except ValueError:
            raise TorchwhyError(f"{_USAGE}, not {text!r}.") from None
        if not -math.inf < low < high < math.inf or (values.endswith(":log") and low <= 0):
            raise TorchwhyError(f"In --knob {text}, LOW must be below HIGH, and above 0 for a logarithmic scale.")
        return cls(name, (), low, high, values.endswith(":log") or 0 < low * _WIDE_RANGE <= high)

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int)

    @property
    def size(self) -> float:
        return len(self.choices) or (self.high - self.low + 1 if self.is_whole else math.inf)

    @property
    def is_learning_rate(self) -> bool:
        return re.search(r"(^|[-_.])(lr|learning[-_]?rate)$", self.name, re.I) is not None

    @property
    def is_batch_size(self) -> bool:
        return re.search(r"batch|(^|[-_.])bs?$", self.name, re.I) is not None

    def _flag(self, command: list[str]) -> str:
        if self.name.startswith("-"):
            return self.name
        given = {word.partition("=")[0] for word in command}
        return f"-{self.name}" if f"-{self.name}" in given else f"--{self.name}"

    def words(self, command: list[str], value: str) -> list[str]:
        """This value, written as the command writes the flag. Hydra's `name=value` only if it is there."""
        if not self.name.startswith("-") and any(word.startswith(f"{self.name}=") for word in command):
            return [f"{self.name}={value}"]
        flag = self._flag(command)
        return [f"{flag}={value}"] if value.startswith("-") else [flag, value]

    def set(self, command: list[str], value: str) -> list[str]:
        words = self.words(command, value)
        key = words[0].partition("=")[0]
        for index, word in reversed(list(enumerate(command))):
            if index > 1 and (word.startswith(f"{key}=") or (word == key and key.startswith("-"))):
                return [*command[:index], *words, *command[index + 1 + (word == key) :]]
        return [*command, *words]
