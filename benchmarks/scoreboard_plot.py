"""A run of the scoreboard as a picture: a dot for each case, and a line for each kind."""

import html
import math

from scoreboard_report import Board, mean_of

WIDTH, LEFT, RIGHT, TOP, PITCH = 720, 160, 630, 46, 30
#: A speed beyond these is drawn at the edge.
SLOWEST, FASTEST = 0.5, 16


def _x(speed: float) -> float:
    share = math.log(min(max(speed, SLOWEST), FASTEST) / SLOWEST) / math.log(FASTEST / SLOWEST)
    return round(LEFT + share * (RIGHT - LEFT), 1)


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(text)}</text>'


def plot(board: Board) -> str:
    bottom = TOP + PITCH * len(board.by_kind)
    title = f"{len(board.contested)} problems on {board.threads} cores of an {board.cpu}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 42}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<g font-weight="bold">{_text(8, 20, title, "start")}</g>',
        _text(WIDTH - 12, TOP - 4, "mean", "end"),
        _text((LEFT + RIGHT) / 2, bottom + 34, "speed against the fastest other library for each"),
    ]
    for tick in (0.5, 1, 2, 4, 8, 16):
        colour = "#333" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{_x(tick)} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        beyond = {SLOWEST: " or less", FASTEST: " or more"}.get(tick, "")
        parts.append(_text(_x(tick), bottom + 15, f"{tick}x{beyond}"))
    for line, (kind, results) in enumerate(board.by_kind.items()):
        y = TOP + PITCH * line + PITCH // 2
        parts.append(_text(LEFT - 12, y + 4, kind, "end"))
        parts.append(_text(WIDTH - 12, y + 4, f"{mean_of(results):.1f}x", "end"))
        for i, result in enumerate(results):
            colour = "#1463c4" if result.speedup >= 1 else "#d95f02"
            place = f'cx="{_x(result.speedup)}" cy="{y + 3 * (i * 2 % 5 - 2)}"'
            parts.append(f'<circle {place} r="3.5" fill="{colour}" opacity=".7"/>')
    return "\n".join([*parts, "</svg>\n"])
