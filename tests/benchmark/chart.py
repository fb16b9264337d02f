"""A panel of bars for each measure, as SVG."""

from html import escape
from pathlib import Path

NAMES, PANEL, BAR, ROW, TOP = 92, 136, 84, 26, 76


def write(path, measures, figures, featured):
    """`measures` has each panel's scene and name, and `figures` each contender's ratios."""
    width, height = NAMES + PANEL * len(measures), TOP + ROW * len(figures) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1d2330">',
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        '<text x="12" y="20" fill="#667085">Eight agents on a modelled ten cores: times as ratios to no gate.</text>',
    ]
    for column, (scene, measure) in enumerate(measures):
        x = NAMES + column * PANEL
        if not column or measures[column - 1][0] != scene:
            parts.append(f'<text x="{x}" y="{TOP - 28}" font-weight="bold">{escape(scene)}</text>')
        parts.append(f'<text x="{x}" y="{TOP - 9}">{escape(measure)}</text>')
    for row, (name, values) in enumerate(figures.items()):
        y, (colour, weight) = TOP + row * ROW, ("#2f6fb5", "bold") if name == featured else ("#b6bdc9", "normal")
        parts.append(f'<text x="12" y="{y + 14}" font-weight="{weight}">{escape(name)}</text>')
        for column, value in enumerate(values):
            x, length = NAMES + column * PANEL, BAR * value / max(each[column] for each in figures.values())
            parts.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="19" fill="{colour}"/>')
            parts.append(f'<text x="{x + length + 5:.1f}" y="{y + 14}" font-weight="{weight}">{value:.1f}x</text>')
    Path(path).write_text("\n".join([*parts, "</svg>\n"]))
