"""How plainly two outputs hold different voices. Pairs are power, (..., 2, frames, bins)."""

from ssdb.devices import Array, namespace

from .clues import lingering

EVEN_SHARE = 0.3
"""Where the weaker output holds less than this, there is less to mend, and less will do."""

_SYLLABLE = 8
_RIPPLE = 24
"""In bins: wider than the spacing of harmonics."""
_BEYOND_DOUBT = 6


def independence(pair: Array, limit: float) -> Array:
    """To be compared with `limit`. Either of its two signs alone is sometimes wrong."""
    xp, energies = namespace(pair), pair.sum(axis=-1).sum(axis=-1)
    evenness = xp.minimum(energies.min(axis=-1) / energies.sum(axis=-1) / EVEN_SHARE, 1)
    rise = outburst(pair) / (evenness**0.5 + 1e-9)
    clear = rise > _BEYOND_DOUBT * limit
    return rise if clear.all() else xp.where(clear, rise, rise * _discord(pair) ** 2)


def outburst(pair: Array) -> Array:
    """How far, in its best syllable, each bin's weaker output rises above the other's echoes."""
    xp, level = namespace(pair), pair.mean(axis=-2, keepdims=True)
    first, second = pair[..., 0, :, :], pair[..., 1, :, :]
    leads = level[..., 0, :, :] > level[..., 1, :, :]
    stronger, weaker = xp.where(leads, first, second), xp.where(leads, second, first)
    floor = 0.03 * level.sum(axis=-3)
    rise = xp.log(xp.maximum((weaker + floor) / (3 * lingering(stronger) + floor), 1)).mean(axis=-1)
    return _moving_sums(rise, min(_SYLLABLE, rise.shape[-1])).max(axis=-1) / _SYLLABLE


def _discord(pair: Array) -> Array:
    """One less the correlation of the outputs' harmonics."""
    xp, half = namespace(pair), _RIPPLE // 2
    relative = pair / pair.mean(axis=-2, keepdims=True)
    ripple = xp.log(relative + 0.01)
    ripple -= ripple.mean(axis=-2, keepdims=True)
    mirrored = [ripple[..., half - 1 :: -1], ripple, ripple[..., :-half:-1]]
    ripple -= _moving_sums(xp.concatenate(mirrored, axis=-1), _RIPPLE) / _RIPPLE
    activity = relative.mean(axis=-1, keepdims=True).mean(axis=-3, keepdims=True)
    ripple *= xp.sqrt(xp.minimum(activity, 1))
    first, second = (ripple[..., n, :, :].reshape(*pair.shape[:-3], -1) for n in range(2))
    sizes = xp.sqrt((first * first).sum(axis=-1) * (second * second).sum(axis=-1))
    return 1 - (first * second).sum(axis=-1) / (sizes + 1e-20)


def _moving_sums(values: Array, width: int) -> Array:
    """Of each whole run of that many along the last axis."""
    totals = values.cumsum(axis=-1)
    sums = totals[..., width - 1 :].copy()
    sums[..., 1:] -= totals[..., :-width]
    return sums
