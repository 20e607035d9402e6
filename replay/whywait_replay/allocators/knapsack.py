"""Choosing GPU counts within a capacity: exactly for an auction, and by a price for Pollux."""

import numpy as np

from whywait_replay.compiled.records import Flags, Floats, Ints

SLACK = 1e-6  # sums of fractions are not exact
PRICE_STEP = 1.2
LEAST_PRICE = 1e-9


def _best_values(values: Floats, sizes: Ints, room: int) -> Floats:
    """Entry [i, r] is the most value that the first i items give in room r."""
    best = np.zeros((len(values) + 1, room + 1))
    for item, (value, size) in enumerate(zip(values.tolist(), sizes.tolist(), strict=True)):
        best[item + 1] = best[item]
        if size <= room:
            np.maximum(best[item, size:], best[item, : room + 1 - size] + value, out=best[item + 1, size:])
    return best


def best_subset(values: Floats, sizes: Ints, room: int) -> tuple[Flags, Floats]:
    """The items of most total value that fit, and for each item the best total without it."""
    before = _best_values(values, sizes, room)
    after = _best_values(values[::-1], sizes[::-1], room)[::-1]
    without = (before[:-1] + after[1:, ::-1]).max(1)
    taken = np.zeros(len(values), bool)
    for item in reversed(range(len(values))):
        if before[item + 1, room] > before[item, room]:
            taken[item] = True
            room -= sizes[item]
    return taken, without


def cheapest_options(costs: Floats, sizes: Floats, room: float, price: float) -> tuple[Ints, float]:
    """An option for each row, of nearly least total cost within `room`. Option 0 has no size.

    At a price for room, each row takes its own cheapest option. `price` is where the search for the one that
    just fills the room begins; it is returned for the next call.
    """
    first = np.arange(len(costs)) * costs.shape[1]
    flat_costs, flat_sizes = costs.ravel(), sizes.ravel()

    def at(price: float) -> tuple[Ints, bool]:
        chosen = first + (costs + price * sizes).argmin(1)
        return chosen, flat_sizes[chosen].sum() <= room + SLACK

    # Stride away from the last price until the answer changes, and then close in.
    found: dict[bool, tuple[float, Ints]] = {}
    stride = PRICE_STEP
    while len(found) < 2 or found[True][0] > found[False][0] * PRICE_STEP * (1 + SLACK):
        chosen, fits = at(price)
        if fits and price <= LEAST_PRICE:
            return chosen - first, price
        found[fits] = price, chosen
        if len(found) == 2:
            price = (found[True][0] * found[False][0]) ** 0.5
        else:
            price, stride = max(price / stride, LEAST_PRICE) if fits else price * stride, stride * stride

    (price, chosen), (_, wanted) = found[True], found[False]
    rows = np.flatnonzero(chosen != wanted)
    extra = flat_sizes[wanted[rows]] - flat_sizes[chosen[rows]]
    order = ((flat_costs[wanted[rows]] - flat_costs[chosen[rows]]) / extra.clip(SLACK)).argsort(kind="stable")
    served = rows[order[extra[order].cumsum() <= room + SLACK - flat_sizes[chosen].sum()]]
    chosen[served] = wanted[served]
    return _topped_up(costs, sizes, room, chosen) - first, price


def _topped_up(costs: Floats, sizes: Floats, room: float, chosen: Ints) -> Ints:
    """Spend what room is left on the changes that save most. Options are counted over all rows."""
    while (left := room - (held := sizes.take(chosen)).sum()) > SLACK:
        saved = (costs.take(chosen)[:, None] - costs) * (sizes <= (held + left + SLACK)[:, None])
        best = int(saved.argmax())
        if saved.take(best) <= 0:
            break
        chosen[best // costs.shape[1]] = best
    return chosen
