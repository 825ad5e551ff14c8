"""Times several models in rounds, so that a slow spell of the machine falls on all alike."""

from collections.abc import Callable, Sequence

_WARM_UPS = 2
_FEWEST_ROUNDS = 5
_MOST_ROUNDS = 500


def take_turns(
    contenders: Sequence[Callable[[], float]],
    seconds_each: float,
    clock: Callable[[], float],
    progress: Callable[[float, float], None] | None,
) -> list[list[float]]:
    """Each contender runs once, and gives its milliseconds."""
    for contender in contenders:
        for _ in range(_WARM_UPS):
            contender()
    runs: list[list[float]] = [[] for _ in contenders]
    start = shown = clock()
    for rounds in range(1, _MOST_ROUNDS + 1):
        for contender, times in zip(contenders, runs):
            if len(contenders) > 1:
                contender()  # the one before has emptied the caches, which a model in service would not meet
            times.append(contender())
        now = clock()
        done = min((now - start) / (seconds_each * len(contenders)), rounds / _FEWEST_ROUNDS)
        if done >= 1:
            break
        if progress and now - shown > 0.1:
            shown = now
            progress(max(done, rounds / _MOST_ROUNDS), 1)
    return runs
