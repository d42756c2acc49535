"""Blind source separation of audio."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bss.errors import BssError

if TYPE_CHECKING:
    from bss.metrics import compare
    from bss.mixing import mix
    from bss.separation.pipeline import separate
    from bss.separation.result import Separation

__all__ = ["BssError", "Separation", "compare", "mix", "separate"]

# Loaded on first use, so that `bss --help` does not wait for numpy and numba.
_HOMES = {
    "Separation": "bss.separation.result",
    "compare": "bss.metrics",
    "mix": "bss.mixing",
    "separate": "bss.separation.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bss' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
