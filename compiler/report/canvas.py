"""A matplotlib figure as SVG that can sit in a page under a strict content policy, or stand alone."""

import contextlib
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from burnish.text.tables import one_line

INK, MUTED, RULE = "#1f2630", "#5d6775", "#e3e6ea"
# Okabe and Ito's palette, which survives colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"

_WIDTH, _HEIGHT = 5.8, 4.0
_FONTS = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10.5,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#aab1bb",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.5,
}


@contextlib.contextmanager
def canvas(title: str, subtitle: str, *, left: float = 0.125, bottom: float = 0.21) -> Iterator[Axes]:
    """Axes with fixed margins, drawn in our style whatever the user's matplotlibrc says. Call `to_svg` inside."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the viewer's fonts draw the text, not matplotlib's
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": title + one_line(subtitle, 200)})  # type: ignore[arg-type]
        figure = Figure(figsize=(_WIDTH, _HEIGHT), facecolor="white")
        figure.text(0.02, 0.94, one_line(title, 54), size=12.5, weight="bold")
        figure.text(0.02, 0.885, one_line(subtitle, 80), size=9.5, color=MUTED)
        axes = figure.add_axes((left, bottom, 0.975 - left, 0.84 - bottom))
        axes.set_title("", y=1)  # a set height spares matplotlib from measuring every tick to place it
        axes.xaxis.set_label_coords(0.5, -0.075 / (0.84 - bottom))
        axes.yaxis.set_label_coords((0.04 - left) / (0.975 - left), 0.5)
        yield axes


def to_svg(axes: Axes, tips: Mapping[str, str] | None = None) -> str:
    """The figure with a legend of its labels. `tips` has, by a marker's gid, the text to show under the pointer."""
    figure, stream = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    keys = {name: handle for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)}
    legend = figure.legend(keys.values(), keys, loc="lower center", ncols=min(len(keys), 4), borderpad=0)
    for key in filter(None, legend.legend_handles):
        key.set_alpha(1)
    FigureCanvasSVG(figure).print_svg(stream, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    source = stream.getvalue()
    root, used = ElementTree.fromstring(source), set(re.findall(r'(?:url\(|href=")#(\w+)', source))
    for element in list(root.iter()):
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    for element in list(root.iter()):
        element[:] = [child for child in element if child.tag != "style"]
        _style_as_attributes(element)
        if tip := (tips or {}).get(element.get("id", "")):
            ElementTree.SubElement(element, "title").text = one_line(tip, 200)
        if element.get("id") not in used:  # matplotlib's own ids repeat from figure to figure
            element.attrib.pop("id", None)
    root.attrib |= {
        "xmlns": "http://www.w3.org/2000/svg",
        "role": "img",
        "aria-label": ". ".join(text.get_text() for text in figure.texts),
        "font-family": _FONTS,
        "stroke-linejoin": "round",
    }
    return ElementTree.tostring(root, encoding="unicode")


def _style_as_attributes(element: ElementTree.Element) -> None:
    """The page's policy forbids style attributes, and SVG has a plain attribute for each property."""
    for declaration in element.attrib.pop("style", "").split(";"):
        name, _, value = (part.strip() for part in declaration.partition(":"))
        if value and name not in ("font-family", "white-space"):
            element.set(name, value)
