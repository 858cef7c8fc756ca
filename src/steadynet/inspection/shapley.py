"""Interventional Shapley values of an ensemble, estimated from antithetic pairs of permutations.

The value of a coalition of players is the mean prediction over the background rows, with the
players' coordinates taken from the explained row. A permutation and its reverse together are exact
for main effects and pairwise interactions (Mitchell and others, 2022). Shapley values are linear,
so each combination of a member and a background row is a separate game with its own permutations.
The errors on higher-order interactions then average out over all games, at no additional cost.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from steadynet.engine.embedding import EmbeddingLayout
from steadynet.engine.input_matrix import InputMatrix, Substitutions
from steadynet.utils.parallel import check_cancelled, run_jobs
from steadynet.utils.progress import track_progress

# A game gets more than one pair of permutations while a row needs fewer member predictions.
MEMBER_PREDICTIONS_PER_ROW = 7500
# Probabilities saturate, which adds interactions of every order.
PROBABILITY_BUDGET_FACTOR = 2
# Limits the predictions of one member for a batch of rows, and so the memory.
OUTPUTS_PER_BATCH = 100_000

Predictor = Callable[[InputMatrix], np.ndarray]


class WeightedPredictor(NamedTuple):
    predict: Predictor
    weight: float


class ShapleyValues(NamedTuple):
    """`values`, (n_rows, n_players), and `base_values`, (n_rows,), sum to each row's output."""

    values: np.ndarray
    base_values: np.ndarray


class _Games(NamedTuple):
    """One member's permutations, which take the background rows in turn.

    `ranks` has shape (n_permutations, n_players), and `background_outputs` (n_background_rows,
    n_outputs).
    """

    predict: Predictor
    ranks: np.ndarray
    substitutions: Substitutions
    background_outputs: np.ndarray


def estimate_shapley_values(
    predict: Predictor,
    members: Sequence[WeightedPredictor],
    coordinates: np.ndarray,
    background: np.ndarray,
    *,
    layout: EmbeddingLayout,
    player_indices: np.ndarray,
    output_indices: np.ndarray,
    n_jobs: int | None,
) -> ShapleyValues:
    """Explain output `output_indices[i]` of `predict` for each row i of `coordinates`.

    `predict` is the weighted sum of `members`, apart from a small remainder where calibration
    follows the sum. The players share the remainder in proportion to their absolute values.
    `player_indices` holds the player that each column belongs to. All rows use the same
    permutations, so a row's values do not depend on the other rows.
    """
    n_rows = len(coordinates)
    n_players = int(player_indices.max()) + 1
    background_inputs = layout.make_inputs(background)
    mean_outputs = predict(background_inputs).mean(axis=0, dtype=np.float64)
    n_predictions = MEMBER_PREDICTIONS_PER_ROW
    if len(mean_outputs) > 1:
        n_predictions *= PROBABILITY_BUDGET_FACTOR
    member_ranks = _draw_permutations(len(members), len(background), n_players, n_predictions)
    games = [
        _Games(
            predict=member.predict,
            ranks=ranks,
            substitutions=_build_substitutions(ranks, background, player_indices),
            background_outputs=member.predict(background_inputs),
        )
        for member, ranks in zip(members, member_ranks, strict=True)
    ]
    batch_size = OUTPUTS_PER_BATCH // (member_ranks[0].size * len(mean_outputs)) + 1
    values = np.zeros((n_rows, n_players))
    with track_progress("Explaining rows", n_rows) as report_progress:

        def explain_batch(start: int) -> None:
            batch = slice(start, start + batch_size)
            for member, member_games in zip(members, games, strict=True):
                check_cancelled()
                values[batch] += member.weight * _average_marginal_contributions(
                    member_games, layout, coordinates[batch], output_indices[batch]
                )
            report_progress(len(values[batch]))

        run_jobs(explain_batch, range(0, n_rows, batch_size), n_jobs)

    base_values = mean_outputs[output_indices]
    outputs = predict(layout.make_inputs(coordinates))[np.arange(n_rows), output_indices]
    remainders = outputs - base_values - values.sum(axis=1)
    totals = np.abs(values).sum(axis=1)
    values += np.abs(values) * (remainders / np.where(totals > 0, totals, 1))[:, None]
    return ShapleyValues(values, base_values)


def _build_substitutions(
    ranks: np.ndarray, background: np.ndarray, player_indices: np.ndarray
) -> Substitutions:
    """Return, for each permutation, passes in which its players leave, from the last to the second.

    The first pass of a permutation changes nothing, and so predicts the row itself.
    """
    n_permutations, n_players = ranks.shape
    leaving_passes = n_players - ranks[:, player_indices]
    permutations, columns = np.nonzero(leaving_passes < n_players)
    passes = permutations * n_players + leaving_passes[permutations, columns]
    order = np.argsort(passes, kind="stable")
    return Substitutions(
        starts=np.searchsorted(passes[order], np.arange(ranks.size + 1)),
        columns=columns[order],
        coordinates=background[permutations % len(background), columns][order],
        is_cumulative=np.tile(np.arange(n_players) > 0, n_permutations),
    )


def _average_marginal_contributions(
    games: _Games, layout: EmbeddingLayout, rows: np.ndarray, output_indices: np.ndarray
) -> np.ndarray:
    """Return the mean change in each row's output when a player joins, as (n_rows, n_players)."""
    n_rows = len(rows)
    n_permutations, n_players = games.ranks.shape
    outputs = games.predict(layout.make_inputs(rows, games.substitutions))
    outputs = outputs.reshape(n_rows, n_permutations, n_players, -1)
    # The output before the first player of each permutation has joined, and after each one has.
    paths = np.empty((n_rows, n_permutations, n_players + 1))
    background_indices = np.arange(n_permutations) % len(games.background_outputs)
    paths[:, :, 0] = games.background_outputs[background_indices].T[output_indices]
    paths[:, :, 1:] = outputs[np.arange(n_rows), :, ::-1, output_indices]
    return np.take_along_axis(np.diff(paths), games.ranks[None], axis=2).mean(axis=1)


def _draw_permutations(
    n_members: int, n_background_rows: int, n_players: int, n_predictions: int
) -> np.ndarray:
    """Return each player's rank, of shape (n_members, n_permutations, n_players).

    Ranks are those of uniform keys. Over the permutations of one background row, a player's keys
    and their reflections are stratified, so that it joins evenly from early to late.
    """
    n_pairs = 1
    if n_players > 2:
        predictions_per_pair = 2 * (n_players - 1) * n_background_rows * n_members
        n_pairs = max(n_predictions // predictions_per_pair, 1)
    rng = np.random.default_rng(0)
    shape = n_members * n_pairs, n_background_rows, n_players
    strata = rng.random(shape).argsort(axis=0)
    keys = (strata + rng.random(shape)) * rng.choice([-1, 1], shape)
    ranks = keys.argsort(axis=2).argsort(axis=2).reshape(n_members, -1, n_players)
    return np.concatenate([ranks, n_players - 1 - ranks], axis=1)
