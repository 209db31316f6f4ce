"""An evaluation as one HTML page that works offline."""

from pathlib import Path

import jinja2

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


def write_report(evaluation: Evaluation, path: Path) -> None:
    template = jinja2.Template(PAGE, autoescape=True)
    page = template.render(evaluation=evaluation, table=ranked_table(evaluation), failures=failure_lines(evaluation))
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
