"""How many launches were checked, and which were not."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tally:
    """`unchecked` counts launches by their description. `warnings` has one text for each place."""

    checked: int = 0
    faulty: int = 0
    unchecked: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, str] = field(default_factory=dict)

    def add(self, checked: int, faulty: int, unchecked: dict[str, int], warnings: dict[str, str]) -> None:
        """Take in another process's counts."""
        self.checked += checked
        self.faulty += faulty
        self.unchecked.update(unchecked)
        self.warnings.update(warnings)

    def __str__(self) -> str:
        missed = self.unchecked.total()
        verdict = f"{self.faulty:,} with errors" if self.faulty else "no errors"
        lines = [*self.warnings.values(), f"dualimpl checked {_launches(self.checked)}: {verdict}"]
        if missed:
            lines.append(f"dualimpl could not check {_launches(missed)}:")
            lines += [f"  {count:,} x {description}" for description, count in self.unchecked.items()]
        return "\n".join(lines)


def _launches(count: int) -> str:
    return f"{count:,} kernel launch{'' if count == 1 else 'es'}"
