"""The designs that nothing beats, by divide and conquer as in Kung, Luccio and Preparata (1975). Lower is better."""

from collections.abc import Sequence

import numpy

_MOST_PAIRS = 2**16  # up to here, comparing every pair at once is quickest


def unbeaten(ranks: Sequence[numpy.ndarray]) -> numpy.ndarray:
    """Which designs no other beats: by being as good on every goal, and better on one."""
    order = numpy.lexsort(ranks[::-1])
    points = numpy.stack(ranks, 1)[order]
    is_new = numpy.concatenate([[True], (points[1:] != points[:-1]).any(1)])
    kept = numpy.empty(len(order), bool)
    kept[order] = _unbeaten_in_order(points[is_new, 1:])[numpy.cumsum(is_new) - 1]
    return kept


def _unbeaten_in_order(points: numpy.ndarray) -> numpy.ndarray:
    """They are sorted by a goal that has been left out, so only an earlier one can beat a later one."""
    if points.shape[1] == 1:  # a point stays if it sets a record
        return numpy.concatenate([[True], points[1:, 0] < numpy.minimum.accumulate(points[:-1, 0])])
    if len(points) ** 2 <= _MOST_PAIRS:
        return ~numpy.logical_or.reduce(numpy.triu(_is_as_good(points, points), 1))
    first, second = numpy.array_split(points, 2)
    of_first, of_second = _unbeaten_in_order(first), _unbeaten_in_order(second)
    of_second[of_second] = ~_is_matched(second[of_second], first[of_first])
    return numpy.concatenate([of_first, of_second])


def _is_as_good(rivals: numpy.ndarray, points: numpy.ndarray) -> numpy.ndarray:
    """With a row for each rival, and a column for each point."""
    return numpy.logical_and.reduce([theirs[:, None] <= own for theirs, own in zip(rivals.T, points.T)])


def _is_matched(points: numpy.ndarray, rivals: numpy.ndarray) -> numpy.ndarray:
    """For each point, whether some rival is as good on every goal."""
    if len(points) * len(rivals) <= _MOST_PAIRS:
        return numpy.logical_or.reduce(_is_as_good(rivals, points))
    if points.shape[1] == 2:
        rivals = rivals[numpy.argsort(rivals[:, 0])]
        as_good_on_one = numpy.searchsorted(rivals[:, 0], points[:, 0], "right")
        return (as_good_on_one > 0) & (numpy.minimum.accumulate(rivals[:, 1])[as_good_on_one - 1] <= points[:, 1])
    if rivals[:, 0].max() <= points[:, 0].min():  # the first goal rules nothing out
        return _is_matched(points[:, 1:], rivals[:, 1:])
    values = numpy.concatenate([points[:, 0], rivals[:, 0]])
    middle = min(numpy.median(values), values.max() - 1)
    is_low, low_rivals = points[:, 0] <= middle, rivals[:, 0] <= middle
    matched = numpy.empty(len(points), bool)
    matched[is_low] = _is_matched(points[is_low], rivals[low_rivals])
    high = points[~is_low]
    matched[~is_low] = _is_matched(high, rivals[~low_rivals]) | _is_matched(high[:, 1:], rivals[low_rivals, 1:])
    return matched
