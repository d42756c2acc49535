"""pyroomacoustics' separators, from audio to audio. `python peers.py IN.wav DIR` runs AuxIVA."""

import sys

import numpy as np
import pyroomacoustics as pra
import soundfile as sf

ITERATIONS = 50


def separate(mix: np.ndarray, method: str, sources: int, size: int = 4096) -> np.ndarray:
    window, hop = pra.hann(size), size // 4
    padded = np.pad(mix, ((0, size), (0, 0)))
    spectra = pra.transform.stft.analysis(padded, size, hop, win=window)
    np.random.seed(0)  # noqa: NPY002, since the peer draws from the global generator
    separated = getattr(pra.bss, method)(spectra, n_src=sources, n_iter=ITERATIONS)
    dual = pra.transform.stft.compute_synthesis_window(window, hop)
    return pra.transform.stft.synthesis(separated, size, hop, win=dual)[size - hop :][: len(mix)]


if __name__ == "__main__":
    audio, rate = sf.read(sys.argv[1])
    for k, source in enumerate(separate(audio, "auxiva", audio.shape[1]).T):
        sf.write(f"{sys.argv[2]}/peer-{k + 1}.wav", source, rate, "FLOAT")
