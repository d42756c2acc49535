"""Blind source separation of audio."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bss.errors import BssError

if TYPE_CHECKING:
    from bss.codec import decode, encode
    from bss.dsp.recorders.alignment import synchronise
    from bss.dsp.threads import limit_threads
    from bss.mixing import mix
    from bss.public.codec import plot_codec
    from bss.public.comparison import Comparison, compare
    from bss.public.separation import Separation, separate
    from bss.separation.live.separator import LiveSeparator

__all__ = [
    "BssError",
    "Comparison",
    "LiveSeparator",
    "Separation",
    "compare",
    "decode",
    "encode",
    "limit_threads",
    "mix",
    "plot_codec",
    "separate",
    "synchronise",
]

# Loaded on first use, so that `bss --help` does not wait for numpy and numba.
_HOMES = {
    "Comparison": "bss.public.comparison",
    "LiveSeparator": "bss.separation.live.separator",
    "Separation": "bss.public.separation",
    "compare": "bss.public.comparison",
    "decode": "bss.codec",
    "encode": "bss.codec",
    "limit_threads": "bss.dsp.threads",
    "mix": "bss.mixing",
    "plot_codec": "bss.public.codec",
    "separate": "bss.public.separation",
    "synchronise": "bss.dsp.recorders.alignment",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bss' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
