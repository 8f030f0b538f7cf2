"""What a benchmark reports. Each benchmark module has `measure(scratch: Path) -> list[Figure]`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    def __str__(self) -> str:
        bounds = (("at least", self.at_least), ("at most", self.at_most))
        target = " and ".join(f"{word} {bound:g}" for word, bound in bounds if bound is not None)
        verdict = f"  {'met' if self.met else 'MISSED'}: {target}" if target else ""
        digits = 0 if abs(self.value) >= 1000 else 2
        return f"{self.name:<68} {self.value:>12,.{digits}f} {self.unit}{verdict}"
