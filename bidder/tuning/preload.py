"""Hides part of Ax's slow import behind other start-up work."""

from importlib import import_module
from threading import Thread


def preload_ax() -> None:
    """Starts importing torch, Ax's largest part.

    The rest shares modules with XGBoost and numba, and two threads that import one package can each
    see it half made. For that reason numpy goes first.
    """
    import_module("numpy")
    Thread(target=import_module, args=("torch",), name="preload").start()
