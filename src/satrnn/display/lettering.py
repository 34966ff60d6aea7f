"""Users' symbols as labels in a figure."""

from collections.abc import Sequence
from typing import Any

from matplotlib import font_manager

MOST_SYMBOLS = 80  # along an axis
_LONGEST = 16


def drawable(label: str) -> str:
    """With a lone space made visible, and code points for what the font lacks."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    label = label.strip(" ") or "\N{OPEN BOX}" * bool(label)
    return "".join(
        c if c == "\n" or font.get_char_index(ord(c)) else f"U+{ord(c):X}" for c in label
    )


def symbol_labels(symbols: Sequence[str]) -> dict[str, Any]:
    """For `set_xticks`. Words stand upright where they would run into each other."""
    labels = [drawable(s if len(s) <= _LONGEST else f"{s[: _LONGEST - 1]}…") for s in symbols]
    widths = list(map(len, labels[:-1]))  # the last has the margin to spread into
    crowded = sum(widths) > 1.3 * len(widths) and max(widths) * len(labels) > 90
    return {"labels": labels, "fontsize": 9 if len(labels) <= 55 else 7, "rotation": 90 * crowded}
