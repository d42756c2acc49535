"""Blind source separation of audio."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bss.errors import BssError

if TYPE_CHECKING:
    from bss.api import Comparison, Separation, compare, plot_codec, separate
    from bss.codec import decode, encode
    from bss.kernels.threads import limit_threads
    from bss.mixing import mix
    from bss.prepare.sync.alignment import synchronise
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
    "Comparison": "bss.api",
    "LiveSeparator": "bss.separation.live.separator",
    "Separation": "bss.api",
    "compare": "bss.api",
    "decode": "bss.codec",
    "encode": "bss.codec",
    "limit_threads": "bss.kernels.threads",
    "mix": "bss.mixing",
    "plot_codec": "bss.api",
    "separate": "bss.api",
    "synchronise": "bss.prepare.sync.alignment",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bss' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
