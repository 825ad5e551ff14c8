"""The field of attention, which is its window.

Swin cuts 56x56 positions into 64 windows of 49 tokens. A query meets the 49 keys of its own window, so it sees that
window and no more. Attention is global only where the tokens are all the positions.
"""

from collections.abc import Callable, Collection

from convcost.graph.fields.field import EVERY_POSITION, Field, widest_cause
from convcost.graph.fields.merge import merged
from convcost.graph.fields.span import Unfollowable
from convcost.numbers.exact import Shape


def attended(
    queries: Field, keys: Field, token_axes: Collection[int], move: Callable[[int], int], shape: Shape
) -> Field:
    """What each query sees once it has met all the `keys` along their `token_axes`.

    `queries` already has the axes of the result, whose shape is `shape`. `move` takes the keys' other axes there.
    """
    # With a learned query, or the class token's alone, there is no feature map: it is a way of pooling.
    is_a_map = queries.tracks or queries.lost or queries.global_through in EVERY_POSITION
    everywhere = Field(
        global_through=widest_cause(
            [queries.global_through, keys.global_through, "attention" if is_a_map else "pooling"]
        ),
        exact=queries.exact or bool(queries.tracks or queries.lost),  # not so where they are scores under a mask
    )
    if keys.lost:
        return merged([queries.given_up(), keys], shape)
    if all(digit.axis in token_axes for track in keys.tracks for digit in track.digits):
        return everywhere
    by_source = {track.source: track for track in queries.tracks}
    windows = [track.in_patches(token_axes) for track in keys.tracks]
    if None in windows:  # a grid of tokens, spread over the whole input
        return everywhere
    patches = keys.with_tracks([track for track in windows if track]).with_channels_mixed().moved(move)
    if not all(track.source in by_source for track in patches.tracks):
        if queries.lost:
            raise Unfollowable
        return merged([queries, patches], shape)
    spread = [track.spread_over(by_source[track.source]) for track in patches.tracks]
    return merged([queries, patches.with_tracks(spread)], shape)
