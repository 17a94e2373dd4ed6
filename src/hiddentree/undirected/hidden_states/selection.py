"""Select the number of hidden states by validation log-likelihood, within a time budget."""

from collections.abc import Iterator

import numpy as np

from hiddentree.errors import require_count
from hiddentree.learners.em import WeightedCodeRows, estimate_row_cost
from hiddentree.option_types import MAX_STATE_COUNT
from hiddentree.progress import track_progress
from hiddentree.undirected.hidden_states.em_trainer import EmTrainer, HiddenStateInputs

MAX_TABLE_ENTRY_COUNT = 20_000_000  # Columns x states², in all tables. It bounds memory.
_MIN_STATE_COUNT = 2

# The rest are empirical, and trade time against the validation log-likelihood.
_BASE_BUDGET_NANOSECONDS = 1.8e10
_BASE_BUDGET_VALUE_COUNT = 1.5e6  # With more values, the budget grows as their square root.
_MAX_BUDGET_NANOSECONDS = 7e10
_CANDIDATE_BUDGET_DIVISOR = 6  # Divides the total budget to give that of one candidate.
_MAX_REMAINING_BUDGET_PROPORTION = 0.7  # That a new candidate's minimum epochs may take.
_MIN_CANDIDATE_EPOCH_COUNT = 6  # With fewer, a model with more states would be underrated.
_MIN_EPOCH_COUNT = 2  # Even if the budget is exhausted.
# The first candidate is the power of two at or below √rows / 4, clipped to this range.
_ROOT_ROW_COUNT_PER_STATE = 4
_MIN_INITIAL_STATE_COUNT = 4
_MAX_INITIAL_STATE_COUNT = 16


class StateCountSearch:
    """A search over the number of hidden states, whose EM runs share one time budget.

    Time is counted by `estimate_row_cost` instead of a clock, so results are reproducible.
    """

    def __init__(
        self,
        inputs: HiddenStateInputs,
        training_rows: WeightedCodeRows,
        validation_rows: WeightedCodeRows,
        seed: int,
    ) -> None:
        self._inputs = inputs
        self._training_rows = training_rows
        self._validation_rows = validation_rows
        self._seed = seed
        self._column_count = len(inputs.marginals)
        value_count = self._column_count * len(training_rows.weights)
        self._budget_nanoseconds = min(
            _BASE_BUDGET_NANOSECONDS * max(1, value_count / _BASE_BUDGET_VALUE_COUNT) ** 0.5,
            _MAX_BUDGET_NANOSECONDS,
        )
        self._remaining_nanoseconds = self._budget_nanoseconds

    def train_state_count(self, state_count: int) -> EmTrainer:
        """Train a model with ``state_count`` states within the total budget; return its trainer.

        Raise `InputError` if the tables would have more than `MAX_TABLE_ENTRY_COUNT` entries.
        """
        entry_count = self._column_count * state_count**2
        require_count("columns x states²", entry_count, 0, MAX_TABLE_ENTRY_COUNT)
        trainer = self._create_trainer(state_count)
        self._train_within_budget(trainer, self._budget_nanoseconds)
        return trainer

    def select_state_count(self) -> EmTrainer:
        """Select the state count by validation log-likelihood, and return its trainer.

        The count is doubled while the validation score improves and the budget allows, within
        `MAX_STATE_COUNT` and `MAX_TABLE_ENTRY_COUNT`. If the first count has converged and remains
        the best, it is halved in the same way, down to `_MIN_STATE_COUNT`. The best model is then
        trained for the remaining budget.
        """
        max_state_count = min(MAX_STATE_COUNT, (MAX_TABLE_ENTRY_COUNT / self._column_count) ** 0.5)
        initial_state_count = self._choose_initial_state_count()
        best_trainer = self._train_candidate(initial_state_count)
        for factor in (2, 0.5):
            while True:
                state_count = int(best_trainer.state_count * factor)
                is_in_range = _MIN_STATE_COUNT <= state_count <= max_state_count
                if not (is_in_range and self._is_within_budget(state_count)):
                    break
                trainer = self._train_candidate(state_count)
                if trainer.best_validation_score <= best_trainer.best_validation_score:
                    break
                best_trainer = trainer
            if best_trainer.state_count != initial_state_count or not best_trainer.is_finished:
                break
        self._train_within_budget(best_trainer, self._remaining_nanoseconds)
        return best_trainer

    def _choose_initial_state_count(self) -> int:
        """Return the first state count: a power of two that grows with the sample size.

        The count is halved until the budget allows it, down to `_MIN_STATE_COUNT`.
        """
        target_count = np.clip(
            np.sqrt(self._training_rows.weights.sum()) / _ROOT_ROW_COUNT_PER_STATE,
            _MIN_INITIAL_STATE_COUNT,
            _MAX_INITIAL_STATE_COUNT,
        )
        state_count: int = 2 ** int(np.log2(target_count))
        while state_count > _MIN_STATE_COUNT and not self._is_within_budget(state_count):
            state_count //= 2
        return state_count

    def _is_within_budget(self, state_count: int) -> bool:
        """Return whether the remaining budget allows a candidate with ``state_count`` states.

        `_MIN_CANDIDATE_EPOCH_COUNT` epochs must cost less than `_MAX_REMAINING_BUDGET_PROPORTION`
        of the remaining budget.
        """
        network, _ = self._inputs.build_initial_model(state_count).network_and_tables
        row_count = len(self._training_rows.weights)
        min_cost = _MIN_CANDIDATE_EPOCH_COUNT * estimate_row_cost(network) * row_count
        return min_cost < _MAX_REMAINING_BUDGET_PROPORTION * self._remaining_nanoseconds

    def _create_trainer(self, state_count: int) -> EmTrainer:
        """Return an initialised trainer for ``state_count`` states."""
        return EmTrainer(
            self._inputs, state_count, self._training_rows, self._validation_rows, self._seed
        )

    def _train_candidate(self, state_count: int) -> EmTrainer:
        """Train ``state_count`` states on one candidate's budget, and return the trainer."""
        trainer = self._create_trainer(state_count)
        candidate_budget = max(
            self._budget_nanoseconds / _CANDIDATE_BUDGET_DIVISOR,
            _MIN_CANDIDATE_EPOCH_COUNT * trainer.epoch_cost_nanoseconds,
        )
        self._train_within_budget(trainer, candidate_budget)
        return trainer

    def _train_within_budget(self, trainer: EmTrainer, budget_nanoseconds: float) -> None:
        """Run epochs until ``trainer`` is finished or ``budget_nanoseconds`` is spent.

        The budget is raised to at least `_MIN_EPOCH_COUNT` epochs. Each epoch's cost is subtracted
        from the search's remaining budget.
        """
        epoch_cost = trainer.epoch_cost_nanoseconds
        max_epoch_count = max(int(budget_nanoseconds / epoch_cost), _MIN_EPOCH_COUNT)
        epochs = _iter_training_epochs(trainer, max_epoch_count)
        for _ in track_progress(epochs, f"Fitting {trainer.state_count} states"):
            self._remaining_nanoseconds -= epoch_cost


def _iter_training_epochs(trainer: EmTrainer, max_epoch_count: int) -> Iterator[None]:
    """Run up to ``max_epoch_count`` epochs, until ``trainer`` is finished; yield after each."""
    for _ in range(max_epoch_count):
        if trainer.is_finished:
            return
        trainer.run_epoch()
        yield
