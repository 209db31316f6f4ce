"""What a study adds to an evaluation, for the terminal and the report."""

from data_pipeline.wording import counted
from srvp_jax.evaluation.claims import FULL, Claims
from srvp_jax.report.html import Section


def sections_of(claims: Claims) -> list[Section]:
    seeds, tests = len(claims.groups[FULL]), len(claims.tests)
    margins = (
        f"{FULL} less each rival, as the mean over seeds, with a 95% interval. More sign accuracy is better, and less "
        f"of the other scores. The p-values are two-sided, with Holm's correction for all {tests} tests; the intervals "
        "are not corrected. No difference found does not show that there is none."
    )
    luck = (
        "The intervals and p-values cover the luck of the days, for these seeds. The range covers the luck of the "
        "seeds. Neither covers the other."
    )
    spread = "The mean, then the lowest and the highest seed." if seeds > 1 else "One seed gives no range: add --seeds."
    return [
        Section("The paper's claims", claims.sentences),
        *([Section("The margins behind them", [margins], claims.tests_as_text())] if tests else []),
        Section(f"Each variant over {counted(seeds, 'seed')}", [spread, luck], claims.seeds_as_text()),
    ]
