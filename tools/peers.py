"""The public separators that ssbss is measured against. tools/bench_scenes.py runs them.

    SSBSS_DATA=DATA python tools/bench_scenes.py --peers all

They come with the extra `bench`. Spectra here are (channels, bins, frames), in and out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from pyroomacoustics import bss
from scipy.signal import istft, stft
from ssspy.bss.hva import HVA
from ssspy.bss.ilrma import GaussILRMA

from measuring import Run, measure
from scenes import RATE, Case
from ssdb import Framing

Peer = Callable[[np.ndarray, int], np.ndarray]
"""From the microphones' spectra and the number of talkers to the talkers' spectra."""

FRAMES = 2048, 4096
"""In samples at 16 kHz."""


def _principal(spectra: np.ndarray, count: int) -> np.ndarray:
    """The strongest components of each bin."""
    _, vectors = np.linalg.eigh(np.einsum("mft,nft->fmn", spectra, spectra.conj()))
    return np.einsum("fmk,mft->kft", vectors[:, :, -count:].conj(), spectra)


def _fitted(outputs: np.ndarray, microphone: np.ndarray) -> np.ndarray:
    """With each bin's scale restored by least squares against one microphone."""
    scales = np.linalg.pinv(outputs.transpose(1, 2, 0)) @ microphone[..., None]
    return outputs * scales.transpose(1, 0, 2)


def _square(separate: Callable[[np.ndarray], np.ndarray]) -> Peer:
    """For a method that needs as many channels as talkers."""

    def peer(spectra: np.ndarray, talkers: int) -> np.ndarray:
        if len(spectra) == talkers:
            return separate(spectra)
        return _fitted(separate(_principal(spectra, talkers)), spectra[0])

    return peer


def pra_auxiva(iterations: int, model: str) -> Peer:
    return lambda spectra, talkers: bss.auxiva(spectra.T, talkers, iterations, model=model).T


def pra_ilrma(iterations: int) -> Peer:
    return _square(lambda spectra: bss.ilrma(spectra.T, n_iter=iterations, n_components=2).T)


def _pra_fastmnmf2(spectra: np.ndarray, talkers: int) -> np.ndarray:
    return bss.fastmnmf2(spectra.T, talkers, n_iter=100, n_components=4).T


def _ssspy_ilrma(spectra: np.ndarray) -> np.ndarray:
    return GaussILRMA(2, "IP2", record_loss=False, rng=np.random.default_rng(0))(spectra, n_iter=50)


def _ssspy_hva(spectra: np.ndarray, talkers: int) -> np.ndarray:
    white = _principal(spectra, talkers)
    white /= np.linalg.norm(white, axis=-1, keepdims=True)
    return _fitted(HVA(scale_restoration=False)(white, n_iter=200), spectra[0])


PEERS: dict[str, Peer] = {
    "pra-auxiva": pra_auxiva(50, "laplace"),
    "pra-auxiva-gauss": pra_auxiva(50, "gauss"),
    "pra-ilrma": pra_ilrma(100),
    "pra-fastmnmf2": _pra_fastmnmf2,
    "ssspy-ilrma": _square(_ssspy_ilrma),
    "ssspy-hva": _ssspy_hva,
}

BEST = {
    "paper": ("ssspy-ilrma", 2048),
    "head": ("pra-fastmnmf2", 2048),
    "lab": ("ssspy-ilrma", 4096),
    "one-second": ("ssspy-hva", 2048),
    "noisy": ("ssspy-hva", 2048),
    "long": ("pra-fastmnmf2", 4096),
    "three": ("ssspy-ilrma", 2048),
    "spare-mics": ("pra-fastmnmf2", 2048),
    "moving": ("pra-fastmnmf2", 2048),
    "meeting": ("pra-fastmnmf2", 2048),
}
"""Of all peers at both frame lengths, the one with the best SDR improvement on seed 0."""


def measure_peer(
    peer: Peer, cases: Sequence[Case], frame: int = FRAMES[0], rate: int = RATE, **timing: Any
) -> Run:
    """Frames last as long at every rate. A case in which the peer breaks down is left out."""
    framing = Framing.lasting(1000 * frame / RATE, rate)
    window = {"nperseg": framing.frame, "noverlap": framing.frame - framing.hop}

    def separate(audio: np.ndarray, rate: int) -> np.ndarray:
        audio = audio.astype(float)
        spectra = stft(audio.T / audio.std(), **window)[2] * framing.frame**0.5
        outputs = istft(peer(spectra, len(cases[0].talkers)), **window)[1]
        return np.asarray_chkfinite(outputs[:, : len(audio)].T)

    breakdowns = np.linalg.LinAlgError, ValueError
    return measure(separate, cases, rate=rate, tolerated=breakdowns, **timing)
