"""A report as one HTML file that needs no script and no network."""

from importlib.resources import files
from pathlib import Path

from stream_hucb.evaluation.report.content import Chart, Page, Table


def to_html(page: Page) -> str:
    import jinja2

    from stream_hucb.evaluation.report.charts import to_svg

    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.filters["svg"] = to_svg
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(page=page)


def write_html(page: Page, path: Path) -> None:
    path.write_text(to_html(page), encoding="utf-8", errors="backslashreplace")


def write_svg(chart: Chart, path: Path) -> None:
    from stream_hucb.evaluation.report.charts import to_svg

    path.write_text(to_svg(chart), encoding="utf-8")
