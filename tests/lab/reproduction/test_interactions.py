"""The experiments of Shu et al. (2018)."""

from hs_lab.reproduction.field_figures import plot_online_interactivity
from hs_lab.reproduction.interactions import run_interaction_experiments


def test_experiments_fall_back_to_rollouts_without_public_data():
    result = run_interaction_experiments(None)
    assert not result.on_public_data
    assert (result.comparison.query("model == 'cif'")["r"] > 0.6).all()
    panels = plot_online_interactivity(result.example_model, result.examples).axes[4:]
    assert len({tuple(axes.lines[0].get_ydata()) for axes in panels}) == 4
