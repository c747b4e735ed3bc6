"""Markdown tables, printed as the figures arrive, and an SVG chart of each part's ratios."""

import math
import re
from html import escape
from typing import NamedTuple, Optional


def seconds(value):
    for scale, unit in ((1, "s"), (1e-3, "ms")):
        if value >= scale:
            return f"{digits(value / scale)} {unit}"
    return f"{digits(value * 1e6)} µs"


def size(value):
    return f"{digits(value / 2**20)} MB" if abs(value) >= 2**20 else f"{digits(value / 2**10)} kB"


def digits(value):
    """Three significant digits, without an exponent."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def verdict(met):
    return "met" if met else "**missed**"


class Ratio(NamedTuple):
    work: str
    ratio: float
    target: Optional[float]


class Report:
    """page is the Markdown file to publish in, or None. It has <!-- NAME --> and <!-- /NAME --> for each part."""

    def __init__(self, page):
        self.page = page
        self.discard()

    def discard(self):
        self.lines = []
        self.ratios = []

    def write(self, text=""):
        print(text, flush=True)
        self.lines.append(text)

    def row(self, *cells):
        self.write("| " + " | ".join(str(cell) for cell in cells) + " |")

    def table(self, *headings):
        self.write()
        self.row(*headings)
        self.write("|---" + "|--:" * (len(headings) - 1) + "|")

    def comparison(self, baseline="ordinary table", ours="widecol"):
        self.table("work", baseline, ours, "ratio", "target", "")

    def ratio(self, work, baseline, ours, target=None, unit=seconds):
        """Both figures are costs, so a ratio above 1 is a win."""
        ratio = baseline / ours
        self.ratios.append(Ratio(work, ratio, target))
        goal = (digits(target), verdict(ratio >= target)) if target else ("", "")
        self.row(work, unit(baseline), unit(ours), digits(ratio), *goal)

    def limit(self, what, value, limit, unit):
        self.write(f"\n{what}: {unit(value)} (limit {unit(limit)}, {verdict(value <= limit)}).")

    def finish(self, name, title=None):
        """Publishes what was reported since the last call."""
        if self.page:
            if len(self.ratios) > 3:
                picture = self.page.parent / "charts" / f"{name}.svg"
                picture.parent.mkdir(exist_ok=True)
                picture.write_text(chart(title, self.ratios), encoding="utf-8")
                self.lines.append(f"\n![The ratios as a chart](charts/{picture.name})")
            before, _, after = re.split(f"<!-- /?{name} -->", self.page.read_text(encoding="utf-8"))
            section = "\n".join(self.lines).strip()
            self.page.write_text(f"{before}<!-- {name} -->\n\n{section}\n\n<!-- /{name} -->{after}", encoding="utf-8")
        self.discard()


WIDTH, LEFT, RIGHT, TOP, LINE = 1040, 540, 980, 64, 24


def text(x, y, content, anchor="start", extra=""):
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}" {extra}>{escape(content.replace("`", ""))}</text>'


def chart(title, ratios):
    """Bars on a logarithmic axis that start at 1: wins go right, losses left."""
    values = [value for line in ratios for value in (line.ratio, line.target or 1)] + [0.5, 2]
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
    bottom = TOP + LINE * len(ratios)

    def x(value):
        return LEFT + (RIGHT - LEFT) * (math.log10(value) - low) / (high - low)

    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 24, title, extra='font-size="16" font-weight="bold"'),
        text(16, 44, "Times better than the baseline. Orange is a loss, and a black mark is the target."),
    ]
    for power in range(low, high + 1):
        shapes.append(f'<path d="M{x(10**power):.1f} {TOP - 4}V{bottom}" stroke="{"#ddd" if power else "#666"}"/>')
        shapes.append(text(x(10**power), bottom + 16, f"{10**power:g}×", "middle"))
    for number, (work, ratio, target) in enumerate(ratios):
        y = TOP + LINE * number
        colour = "#336791" if ratio >= 1 else "#d9730d"
        shapes.append(text(LEFT - 10, y + 14, work, "end"))
        shapes.append(f'<path d="M{x(1):.1f} {y + 10}H{x(ratio):.1f}" stroke="{colour}" stroke-width="14"/>')
        if target:
            shapes.append(f'<path d="M{x(target):.1f} {y}v20" stroke="black" stroke-width="2"/>')
        shapes.append(text(x(max(ratio, target or 1, 1)) + 6, y + 14, f"{digits(ratio)}×"))
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}"'
    return "\n".join([opening + ' font-family="sans-serif" font-size="12">', *shapes, "</svg>\n"])
