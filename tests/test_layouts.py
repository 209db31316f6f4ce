import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import prices_from, random_prices

from data_pipeline.errors import UserError
from data_pipeline.layouts import Layout, make_layout
from data_pipeline.panel import Panel
from data_pipeline.settings import DataConfig, LayoutConfig
from data_pipeline.sources import load_table


def families(count, size):
    """Series i follows factor i % count."""
    rng = np.random.default_rng(0)
    returns = np.tile(rng.normal(0, 0.01, (300, count)), size) + rng.normal(0, 0.004, (300, count * size))
    return Panel(prices_from(returns, [f"S{i}" for i in range(count * size)]))


def distance(layout, first, second):
    (patch, *a), (other, *b) = (layout.cells[layout.series.index(name)] for name in (first, second))
    return math.dist(a, b) if patch == other else math.inf


@given(series=st.integers(1, 30), patch=st.sampled_from([1, 2, 3, 5]), kind=st.sampled_from(["grid", "shuffled"]))
def test_every_series_has_its_own_cell_in_as_few_frames_as_possible(series, patch, kind):
    layout = make_layout(Panel(random_prices(40, series)), LayoutConfig(kind=kind, patch=patch), 64)
    assert len(set(layout.cells)) == series
    assert {cell[0] for cell in layout.cells} == set(range(math.ceil(series / patch**2)))
    assert (np.array(layout.cells)[:, 1:] < layout.shape).all()
    assert max(layout.shape) <= patch


@pytest.mark.parametrize(("series", "shape"), [(1, (1, 1)), (2, (1, 2)), (3, (2, 2)), (5, (2, 3)), (7, (3, 3))])
def test_the_grid_is_the_smallest_near_square(series, shape):
    assert make_layout(Panel(random_prices(40, series)), LayoutConfig(), 64).shape == shape


@pytest.mark.parametrize(
    ("series", "patch", "shape", "patches"), [(16, 4, (4, 4), 1), (17, 4, (2, 2), 5), (3, 1, (1, 1), 3)]
)
def test_only_a_grid_that_needs_several_frames_takes_the_smaller_ones(series, patch, shape, patches):
    layout = make_layout(Panel(random_prices(40, series)), LayoutConfig(patch=patch, split_patch=2), 64)
    assert (layout.shape, layout.patches, len(set(layout.cells))) == (shape, patches, series)


def test_related_series_are_neighbours_unless_shuffled():
    panel, twins = families(4, 2), [(f"S{i}", f"S{i + 4}") for i in range(4)]
    learned, shuffled = (make_layout(panel, LayoutConfig(kind=kind), 64) for kind in ("grid", "shuffled"))
    assert all(distance(learned, *pair) == 1 for pair in twins)
    assert all(distance(shuffled, *pair) >= 2 for pair in twins)
    assert learned == make_layout(panel, LayoutConfig(), 64)


def test_patches_are_families():
    layout = make_layout(families(6, 9), LayoutConfig(), 64)
    assert layout.patches == 6
    assert len({(i % 6, cell[0]) for i, cell in enumerate(layout.cells)}) == 6


def test_groups_outweigh_correlation():
    layout = make_layout(families(3, 9), LayoutConfig(groups=("s0,S1,S2", "S3,S4")), 64)
    assert distance(layout, "S3", "S4") == 1
    assert distance(layout, "S0", "S1") + distance(layout, "S1", "S2") + distance(layout, "S0", "S2") < 3.5


def test_a_flat_series_has_a_place():
    assert len(set(make_layout(Panel(random_prices(40, 12).assign(A=1.0)), LayoutConfig(), 64).cells)) == 12


def test_a_given_grid_is_kept_and_cut_into_patches():
    panel, grid = Panel(random_prices(40, 4)), ("d, ,A", "B,C")
    assert make_layout(panel, LayoutConfig(grid=grid), 64) == Layout(
        tuple("ABCD"), (2, 3), ((0, 0, 2), (0, 1, 0), (0, 1, 1), (0, 0, 0))
    )
    assert make_layout(panel, LayoutConfig(grid=grid, patch=2), 64).cells == (
        (1, 0, 0),
        (0, 1, 0),
        (0, 1, 1),
        (0, 0, 0),
    )
    assert make_layout(panel, LayoutConfig(grid=grid, patch=1), 64).patches == 4


def test_a_grid_that_does_not_fit_is_told_about(caplog):
    caplog.set_level("INFO", "data_pipeline")
    panel = Panel(random_prices(40, 3))
    make_layout(panel, LayoutConfig(grid=("X,Y",)), 64)
    assert not caplog.text
    make_layout(panel, LayoutConfig(grid=("A,B", "X")), 64)
    assert [record.levelname for record in caplog.records] == ["INFO"] and "layout is learned" in caplog.text
    with pytest.raises(UserError, match="names A more than once"):
        make_layout(panel, LayoutConfig(grid=("A,B", "C,a")), 64)
    with pytest.raises(UserError, match="cannot hold"):
        make_layout(panel, LayoutConfig(), 1)


@pytest.mark.parametrize("series", [1, 2, 3])
def test_deepinsight_on_very_few_series(series):
    layout = make_layout(Panel(random_prices(40, series)), LayoutConfig(kind="deepinsight"), 12)
    assert (layout.shape, layout.patches, len(set(layout.cells))) == ((12, 12), 1, series)


def test_deepinsight_fills_the_frame_and_reports_collisions(caplog):
    layout = make_layout(families(3, 4), LayoutConfig(kind="deepinsight"), 64)
    pixels = np.array(layout.cells)[:, 1:]
    assert (pixels.min(axis=0).tolist(), pixels.max(axis=0).tolist()) == ([0, 0], [63, 63])
    assert distance(layout, "S0", "S3") < distance(layout, "S0", "S1")
    make_layout(families(3, 4), LayoutConfig(kind="deepinsight"), 2)
    assert "S3 from S0" in caplog.text


def test_the_papers_neighbours_are_found(shared):
    panel = Panel(load_table(DataConfig(str(shared / "data/paper_close.csv"))))
    layout = make_layout(panel.rows(0, 2035), LayoutConfig(), 64)
    assert distance(layout, "SPY", "DIA") == distance(layout, "TLT", "AGG") == 1
