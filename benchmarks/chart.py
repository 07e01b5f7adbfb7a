"""The comparison as an SVG bar chart. Each job has its own scale, set by its slowest tool."""

from html import escape

_LINE, _BAR, _LABEL, _PANEL = 20, 200, 100, 280


def chart(results: dict[str, dict[str, tuple[float, float]]]) -> str:
    shapes, y = [], 24
    for title, figures in results.items():
        shapes.append(f'<text x="12" y="{y}" font-weight="bold">{escape(title)}</text>')
        for tool, values in figures.items():
            y += _LINE
            shapes.append(f'<text x="12" y="{y}">{tool}</text>')
            for panel, text in enumerate((f"{values[0]:.2f} s", f"{values[1]:,.0f} MB")):
                x, width = _LABEL + panel * _PANEL, _BAR * values[panel] / max(one[panel] for one in figures.values())
                colour = "#1f6f5c" if tool == "Rowgate" else "#b4bcc4"
                shapes.append(f'<rect x="{x}" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>')
                shapes.append(f'<text x="{x + width + 6:.0f}" y="{y}">{text}</text>')
        y += 2 * _LINE
    size = f'width="{_LABEL + 2 * _PANEL}" height="{y - _LINE}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
