"""The hot kernels on the GPU, with the signatures of `cpu`. `ssbss.kernels` documents each.

One launch does all the work, so `span` is not read. Neighbouring threads take neighbouring
bins, which are adjacent in memory; a sum over bins takes a warp. The source is compiled for
each number of microphones and each rank.
"""

from ssdb.cuda import WARP, Program, program
from ssdb.devices import Array

Span = tuple[int, int]
Size = tuple[int, ...]

_NARROW = 64
"""Threads in a block where there is one per bin: one mixture must still spread over the GPU."""


def spectra_kernels(mics: int) -> Program:
    return program(__file__, "cuda_spectra.cu", MICS=mics)


def matrix_kernels(mics: int) -> Program:
    return program(__file__, "cuda_matrices.cu", MICS=mics)


def model_kernels(rank: int = 2) -> Program:
    return program(__file__, "cuda_models.cu", RANK=rank)


def demix(span: Span, mics: Size, x: Array, w: Array, noise: Array, y: Array, p: Array) -> None:
    launch = spectra_kernels(len(mics)).launch
    if y is not None:
        launch("demix", y.size, x, w, *y.shape, y)
    if p is not None:
        launch("demix_power", p.size, x, w, noise, *p.shape, p)


def frame_power(span: Span, mics: Size, x: Array, w: Array, noise: Array, out: Array) -> None:
    args = x, w, noise, *out.shape[:3], x.shape[3], out
    spectra_kernels(len(mics)).launch("frame_power", out.size * WARP, *args)


def covariances(
    span: Span, mics: Size, models: Size, x: Array, w: Array, v: Array, noise: Array, u: Array
) -> None:
    args = x, w, v, noise, len(x), len(models), *v.shape[1:], x.shape[3], u
    threads = len(x) * len(models) * x.shape[3]
    spectra_kernels(len(mics)).launch("covariances", threads, *args, block=_NARROW)


def solve_head(span: Span, mics: Size, u: Array, w: Array, steps: Array, out: Array) -> None:
    args = u, w, steps, *u.shape[:2], len(steps), w.shape[3], out
    matrix_kernels(len(mics)).launch("solve_head", len(w) * w.shape[3], *args, block=_NARROW)


def invert(span: Span, mics: Size, w: Array, a: Array, logdet: Array) -> None:
    args = w, *logdet.shape, a, logdet
    matrix_kernels(len(mics)).launch("invert", logdet.size, *args, block=_NARROW)


def contrast(span: Span, p: Array, v: Array, out: Array) -> None:
    batch, sources, frames, bins = p.shape
    model_kernels().launch(
        "contrast", out.size, p, v, batch, sources * frames, bins, out, block=_NARROW
    )


def update_bases(span: Span, rank: Size, p: Array, activations: Array, bases: Array) -> None:
    batch, sources, frames, bins = p.shape
    args = p, activations, batch * sources, frames, bins, bases
    model_kernels(len(rank)).launch("update_bases", batch * sources * bins, *args, block=_NARROW)


def update_activations(
    span: Span, rank: Size, p: Array, activations: Array, bases: Array, v: Array
) -> None:
    batch, sources, frames, bins = p.shape
    args = p, bases, batch * sources, frames, bins, activations, v
    model_kernels(len(rank)).launch("update_activations", batch * sources * frames * WARP, *args)


def blend(span: Span, roots: Array, rows: Array, p: Array, out: Array) -> None:
    model_kernels().launch("blend", len(p) * WARP, roots, rows, p, *rows.shape, p.shape[1], out)
