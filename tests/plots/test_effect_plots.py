import numpy as np
import pytest
from effect_cases import create_edge_case_table, predict_additive
from matplotlib.collections import LineCollection, QuadMesh
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from plot_assertions import assert_valid_layout, get_plot_text

from whyso import Explainer

pytestmark = pytest.mark.filterwarnings("error")
TABLE = create_edge_case_table()
EXPLAINER = Explainer(predict_additive, TABLE)


def get_line_collections(ax):
    return [c for c in ax.collections if isinstance(c, LineCollection)]


@pytest.mark.parametrize("name", TABLE)
def test_every_column_type_has_a_valid_layout_and_a_missing_label(name):
    for result in EXPLAINER.ale(name), EXPLAINER.ice(name, TABLE[:20], 10, centred=True):
        ax = result.plot()
        assert_valid_layout(ax)
        assert ("missing" in get_plot_text(ax)) == TABLE[name].hasnans
        assert "<table>" in result._repr_html_()


def test_a_curve_fades_beyond_the_data():
    curve = EXPLAINER.pdp("integer", np.arange(-200, 600, 50))
    solid = [c.get_segments()[0] for c in get_line_collections(curve.plot()) if c.get_alpha() == 1]
    assert len(solid) == 1 and len(get_line_collections(curve.plot())) == 3
    x, y = solid[0].T
    assert_allclose(x[[0, -1]], TABLE.integer.quantile([0.01, 0.99]), atol=2)
    assert_allclose(y, np.interp(x, curve.grid, curve.values))


def test_ice_draws_a_sample_of_rows_and_the_mean_of_all():
    ice = EXPLAINER.ice("tiny", grid=[-1e-12, 0, 1e-12])
    rows, mean = get_line_collections(ice.plot())
    assert len(rows.get_segments()) == 100
    assert_allclose(mean.get_segments()[0][:, 1], ice.values.mean(axis=0))


def test_panels_share_y_limits_unless_same_scale_is_false():
    curves, names = EXPLAINER.pdp(grid=8), ["binary", "grade", "gappy", "day", "constant"]
    ax = curves.plot(features=names)
    ((low, high),) = {panel.get_ylim() for panel in ax.figure.axes}
    assert all(low < curves[n].values.min() <= curves[n].values.max() < high for n in names)
    assert_valid_layout(ax)
    independent = curves.plot(features=names, same_scale=False)
    assert len({panel.get_ylim() for panel in independent.figure.axes}) == len(names)
    user_axes = Figure().add_subplot()
    assert curves.plot(user_axes, top=2).figure is user_axes.figure
    assert [panel.get_xlabel() for panel in user_axes.figure.axes[1:]] == ["grade", "größe $x$"]


@pytest.mark.parametrize("method", ["pdp", "ale"])
@pytest.mark.parametrize("pair", [("gappy", "größe $x$"), ("day", "tiny"), ("constant", "flag")])
def test_a_surface_has_a_cell_for_each_pair_of_values(method, pair):
    surface = getattr(EXPLAINER, method)(pair, grid=5)
    ax = surface.plot()
    mesh = next(c for c in ax.collections if isinstance(c, QuadMesh))
    assert mesh.get_array().shape[:2] == surface.values.T.shape
    assert len(surface.to_frame()) == surface.values.size
    assert_valid_layout(ax)


def test_multiple_outputs_get_a_line_each_or_a_note():
    ex = Explainer(lambda t: np.outer(predict_additive(t), [1, -2, 3]), TABLE)
    assert (
        len({tuple(c.get_color()[0][:3]) for c in get_line_collections(ex.pdp("tiny", 5).plot())})
        == 3
    )
    assert "first of 3 outputs" in get_plot_text(ex.ice("grade").plot())
    assert "output 2" in get_plot_text(ex.ale(("tiny", "flag")).plot(output=2))
    curves = ex.ale(grid=4)
    assert curves.to_frame()["value"].shape[1] == 3
    assert_valid_layout(curves.plot(top=3))


@pytest.mark.parametrize("grid", [[5], [5, 5], [900, 1000], [np.nan]])
def test_degenerate_or_out_of_range_grid_is_drawn(grid):
    curve = EXPLAINER.pdp("gappy", grid)
    low, high = curve.plot().get_ylim()
    assert low < curve.values.min() <= curve.values.max() < high
