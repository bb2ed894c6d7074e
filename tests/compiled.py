"""Which kernels this process has compiled or loaded."""

import sys
from functools import partial


def kernels(*packages):
    """By dotted name: whether each entry point in these packages is ready."""
    return {
        f"{value.__module__}.{value.__name__}": value.func.__name__ != "first_call"
        for name, module in list(sys.modules.items())
        if name.startswith(packages)
        for value in vars(module).values()
        if isinstance(value, partial)
        and hasattr(value, "__wrapped__")
        and value.__module__.startswith(packages)
    }
