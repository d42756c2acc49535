"""Adapting a trained model to a little speech, as speech recognisers adapt to a speaker.

Each estimate is shrunk towards the trained model, so it moves only as far as the speech supports.
The factors, the pitch tables and the analyser of long blocks stay: adapting the first two gained
under 0.001 in STOI.
"""

from collections.abc import Sequence
from itertools import count

import numpy as np

from bss.signal.base import Progress
from bss.speech.coding.entropy import TOTAL, frequencies
from bss.speech.coding.mixture import BLOCK, CONTEXT, SIZE, mixture_of
from bss.speech.coding.model import Model
from bss.speech.coding.network import Trainer
from bss.speech.coding.search import selector_inputs
from bss.speech.training import classes
from bss.speech.training.augment import retime
from bss.speech.training.classes import ONE
from bss.speech.training.examples import Run, block_examples, duration, sample, to_blocks, vary
from bss.speech.training.fit import fit_refiner
from bss.speech.vocoder.frames import FRAME_RATE, Frames

PASSES = 4
_COPIES = 10  # varied copies of the speech in each pass
_MEMORY = 0.5  # the share of its statistics that one pass hands to the next
# The weights of the priors, in blocks of speech.
_SHARED_PRIOR, _SLOPE_PRIOR, _MEAN_PRIOR, _TRANSITION_PRIOR = 400, 80, 12, 18


def adapt(
    base: Model,
    runs: Sequence[Run],
    *,
    passes: int = PASSES,
    seed: int = 0,
    progress: Progress | None = None,
) -> Model:
    """Return `base` with its predictors, transitions, selector and block refiner adapted."""
    rng, done = np.random.default_rng(seed), count(1)
    arrays, blocks_said = dict(base.arrays), duration(runs) * FRAME_RATE / BLOCK

    def draw() -> list[Frames]:
        if progress:
            progress(next(done) / (2 * passes + 1))
        chosen = sample([*runs] * _COPIES, rng)
        return [vary(retime(run, np.exp(rng.normal(0, 0.15))), rng, 0.02, 0.15) for run in chosen]

    products = np.zeros((len(base.mixture.axes), CONTEXT + SIZE, CONTEXT + SIZE))
    transitions = np.zeros((len(products), len(products)))
    # The networks have no prior. With less speech or more passes they would learn it by heart.
    rate = 1.2e-3 * min(1, duration(runs) / 100) * min(1, PASSES / passes)
    for turn in range(passes):
        drawn = [to_blocks(run) for run in draw()]
        steps = rng.triangular(25, 72, 84, len(drawn)).astype(int)
        inputs = list(map(selector_inputs, drawn, steps))
        if not turn:
            selector = Trainer(np.concatenate(inputs), base.selector, rng)
        coded, contexts = classes.code_runs(mixture_of(arrays), selector.network, drawn, steps)
        assigned = np.concatenate([each.classes for each in coded])
        products *= _MEMORY
        transitions *= _MEMORY
        classes.accumulate(products, transitions, assigned, contexts, np.concatenate(drawn))
        share = blocks_said / transitions.sum()  # copies and passes are no new evidence
        arrays |= _predictors(base, share * products)
        arrays["class_counts"] = _transitions(base, share * transitions)
        classes.train_selector(
            selector, np.concatenate(inputs), assigned, arrays["class_counts"], rate
        )
    arrays |= selector.network.arrays("selector")
    refiner = fit_refiner(block_examples(arrays, draw, rng), base.block_refiner, passes, rate, rng)
    return Model(arrays | refiner.arrays("block_refiner"))


def _predictors(base: Model, products: np.ndarray) -> dict[str, np.ndarray]:
    """Return P[k] = P0[k] + G + D[k], by ridge regressions of the errors x - c P0[k] on c.

    G is shared by all classes, as in MLLR, and so reaches those that the speech never visits.
    D[k] is a class's own, as in MAP adaptation.
    products: (classes, CONTEXT + SIZE, CONTEXT + SIZE), the sums of [c x]' [c x] in each class.
    """
    trained = base.mixture.predictor * base.mixture.predictor_scale[..., None].astype(float)
    gram = products[:, :CONTEXT, :CONTEXT]
    errors = products[:, :CONTEXT, CONTEXT:] - gram @ trained
    pooled = gram.sum(axis=0) / gram[:, ONE, ONE].sum()
    mean = pooled[ONE]
    # Penalties on the change in what is predicted: over the contexts' spread, and at their mean.
    spread = pooled - np.outer(mean, mean) + 3 * np.diag(np.arange(CONTEXT) != ONE)
    ridge = _SHARED_PRIOR * (spread + 0.1 * np.outer(mean, mean))
    shared = np.linalg.solve(gram.sum(axis=0) + ridge, errors.sum(axis=0))
    means = (gram[:, ONE] + mean) / (gram[:, ONE, ONE, None] + 1)
    ridges = _SLOPE_PRIOR * spread + _MEAN_PRIOR * means[:, :, None] * means[:, None]
    adapted = trained + shared + np.linalg.solve(gram + ridges, errors - gram @ shared)
    whole, scale = zip(*map(classes.rounded_predictor, adapted, means), strict=True)
    return {"predictor": np.array(whole, "i1"), "predictor_scale": np.array(scale, "<f4")[..., 0]}


def _transitions(base: Model, counts: np.ndarray) -> np.ndarray:
    """Return the table for (classes, classes) counts, with the trained one as a Dirichlet prior.

    The prior is first tilted towards the classes that this speech uses more than it expects.
    """
    trained = base.arrays["class_counts"] / TOTAL
    prior = trained * (counts.sum(axis=0) + 5) / (counts.sum(axis=1) @ trained + 5)
    prior /= prior.sum(axis=1, keepdims=True)
    return frequencies(counts + _TRANSITION_PRIOR * prior).astype("<i4")
