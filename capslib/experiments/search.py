"""The search for a learning rate. `scores` holds the validation accuracy of each rate tried."""

import math

FIRST_RATES = (3e-3, 1e-2)


def best_rate(scores: dict[float, float]) -> float:
    return max(sorted(scores), key=scores.__getitem__)  # of equals, the lowest


def next_rates(ladder: tuple[float, ...], scores: dict[float, float], classes: int) -> list[float]:
    """Climb the ladder, until the best rate has both its neighbours tried.

    Near chance there is no slope to climb, so then the search goes on to all the other rates.
    """
    left = [rate for rate in ladder if rate not in scores]
    first = [rate for rate in FIRST_RATES if rate in left]
    if first or not left:
        return first
    best = best_rate(scores)
    near = [rate for rate in left if abs(ladder.index(rate) - ladder.index(best)) == 1]
    if near or scores[best] >= 1.5 / classes:
        return near
    return [min(left, key=lambda rate: abs(math.log(rate / FIRST_RATES[0])))]
