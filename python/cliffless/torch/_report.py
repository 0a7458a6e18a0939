"""What `accelerate` did."""

import logging
from collections import Counter
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Report:
    """What accelerate() did, by the names of layers and of experts' parameters.

    Attributes:
        packed: the format that each was packed in.
        notes: why some have another format than was asked for, or keep their original weights too.
        left_alone: why each of the others stays as it was.
        share: the share of all the model's weights that is packed.
        large_parameters: the share of each large parameter that is not.
        fused: the gated feed-forwards whose two products and activation are one call.

    >>> model = cliffless.torch.accelerate(torch.nn.Sequential(torch.nn.Linear(64, 8)), "q4_0")
    >>> model.cliffless_report.packed
    {'0': 'q4_0'}
    """

    __module__ = "cliffless.torch"

    packed: dict[str, str] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    left_alone: dict[str, str] = field(default_factory=dict)
    share: float = 0.0
    large_parameters: dict[str, float] = field(default_factory=dict)
    fused: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = [f"{count} {format}" for format, count in Counter(self.packed.values()).items()]
        lines = [f"linear layers packed: {', '.join(counts) or 'none'}"]
        lines.append(f"share of the weights packed: {self.share:.0%}")
        if self.fused:
            lines.append(f"gated feed-forwards fused: {len(self.fused)}")
        for kind, reasons in (("left alone", self.left_alone), ("packed", self.notes)):
            for reason in dict.fromkeys(reasons.values()):
                names = [name for name in reasons if reasons[name] == reason]
                lines.append(f"{kind}: {_listed(names)}: {reason}")
        kinds: dict[str, list[str]] = {}
        for name in self.large_parameters:
            kinds.setdefault("".join(c for c in name if not c.isdigit()), []).append(name)
        for names in kinds.values():
            share = sum(self.large_parameters[name] for name in names)
            lines.append(f"not packed: {_listed(names)}: {share:.0%} of the weights")
        return "\n".join(lines)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older one has fewer fields."""
        vars(self).update(vars(Report()) | state)

    def log(self) -> None:
        is_notable = self.left_alone or not self.packed
        logging.getLogger("cliffless").log(
            logging.WARNING if is_notable else logging.INFO, "%s", self
        )


def _listed(names: list[str]) -> str:
    return (names[0] or "the model") + (f" and {len(names) - 1} more" if names[1:] else "")
