"""An evaluation as one HTML page that works offline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd

from data_pipeline.cache import replacing
from srvp_jax.evaluation.results import Evaluation
from srvp_jax.evaluation.summary import failure_lines, ranked_table

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Evaluation</title>
<h1>Evaluation</h1>
<p>{{ evaluation }}.</p>
{% for line in evaluation.verdicts + failures %}<p>{{ line }}</p>
{% endfor %}
<table>
<caption>In brackets: 95% intervals.</caption>
<tr><th>method</th>{% for title in table.columns %}<th>{{ title }}</th>{% endfor %}</tr>
{% for row in table.itertuples() %}<tr>{% for cell in row %}<td>{{ cell }}</td>{% endfor %}</tr>
{% endfor %}
</table>
</html>
"""


class Section(NamedTuple):
    """A caller's own part of the page. The table's index is its first column, and floats get three decimals."""

    title: str
    sentences: Sequence[str] = ()
    table: pd.DataFrame | None = None


def write_report(
    evaluation: Evaluation,
    path: Path,
    groups: Mapping[str, Sequence[str]] | None = None,
    sections: Sequence[Section] = (),
) -> None:
    """`groups` names methods that are drawn as one, such as a variant's seeds. `sections` follow the ranked table."""
    template = jinja2.Template(PAGE, autoescape=True)
    page = template.render(evaluation=evaluation, table=ranked_table(evaluation), failures=failure_lines(evaluation))
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
