"""Options of a pilot, or of its plan, that the planner cannot follow."""

import pytest

import hiddentree as ht

ROWS = ht.simulate(ht.shape("chain", 4, 0.7), 400)


def test_plan_study_pilot_with_latent_method_is_refused():
    with pytest.raises(ht.InputError, match="does not apply to method='latent'"):
        ht.plan_study(ht.learn(ROWS), method="latent")


def test_plan_study_pilot_with_constraints_says_that_they_are_ignored():
    notes = ht.plan_study(ht.learn(ROWS, forbidden=[(0, 3)])).notes
    assert any("without the pilot's required and forbidden" in note for note in notes)
    assert not ht.plan_study(ht.learn(ROWS)).notes
