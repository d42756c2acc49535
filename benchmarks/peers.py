"""Other packages' separators and diarizer. `python peers.py IN.wav DIR` runs AuxIVA."""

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


def diarize(audio: np.ndarray, talkers: int) -> list[list[tuple[float, float]]]:
    """Return each talker's turns at 16 kHz: WebRTC's detector, then Resemblyzer and k-means."""
    import webrtcvad
    from resemblyzer import VoiceEncoder, normalize_volume
    from scipy.ndimage import binary_closing
    from sklearn.cluster import KMeans

    audio, detector = normalize_volume(audio.astype(np.float32), -30), webrtcvad.Vad(3)
    frames = (audio[: len(audio) // 160 * 160] * 32767).astype(np.int16).reshape(-1, 160)
    speech = [detector.is_speech(frame.tobytes(), 16000) for frame in frames]
    spoken = np.flatnonzero(binary_closing(speech, np.ones(30)))
    encoder = VoiceEncoder("cpu", verbose=False)
    _, voices, spans = encoder.embed_utterance(frames[spoken].ravel() / np.float32(32767), True, 4)
    labels = KMeans(talkers, n_init=10, random_state=0).fit_predict(voices)
    centres = np.array([(span.start + span.stop) / 320 for span in spans])
    owners = labels[np.abs(np.arange(len(spoken))[:, None] - centres).argmin(1)]
    return [[(t / 100, (t + 1) / 100) for t in spoken[owners == k]] for k in range(talkers)]


if __name__ == "__main__":
    audio, rate = sf.read(sys.argv[1])
    for k, source in enumerate(separate(audio, "auxiva", audio.shape[1]).T):
        sf.write(f"{sys.argv[2]}/peer-{k + 1}.wav", source, rate, "FLOAT")
