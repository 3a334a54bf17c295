"""Writing a run's report: one HTML file that needs nothing else, and can fetch nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import jinja2

from burnish.report.charts import Chart, rounds_chart, score_charts
from burnish.report.contents import Contents, read_contents
from burnish.report.sections import Loop, featured_loop, loops_table
from burnish.runtime.errors import InputError
from burnish.runtime.files import write_atomically
from burnish.text.summary import spend_text


def write_report(folder: Path, *, svg: bool = False) -> Path:
    """Write `report.html` in a compile's or an ablation's folder, and return its path.

    With `svg`, each figure is also saved as `figures/NAME.svg`. The same run always gives the same bytes.
    """
    folder = Path(folder)
    contents = read_contents(folder)
    charts, featured = score_charts(contents.sources, contents.importances), featured_loop(contents.loops)
    rounds = rounds_chart(featured) if featured else None
    report = folder / "report.html"
    files = {report: _page(contents, charts, featured, rounds)}
    if svg:
        drawn = [*charts, rounds] if rounds else charts
        files |= {folder / "figures" / f"{chart.name}.svg": f"{chart.svg}\n" for chart in drawn if chart.svg}
    for path, text in files.items():
        try:
            write_atomically(path, text, private=path == report)  # the page holds rows
        except OSError as error:
            raise InputError(
                f"Cannot write {path} ({error.strerror}). Check the folder's permissions and free space."
            ) from None
    return report


def _asset(name: str) -> str:
    return resources.files("burnish.report").joinpath(name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _page(contents: Contents, charts: Sequence[Chart], featured: Loop | None, rounds: Chart | None) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style, script = _asset("report.css"), _asset("browser.js")
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return environment.from_string(_asset("report.html.j2")).render(
        run=contents,
        charts=charts,
        featured=featured,
        rounds=rounds,
        loops=loops_table(contents.loops),
        # The two commands share one ledger, so the larger total is the later one.
        spend=spend_text(max(contents.spends, key=lambda spent: spent["calls"])),
        style=style,
        script=script,
        policy=policy,
    )
