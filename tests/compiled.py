"""Which kernels this process has compiled or loaded. As a program it compiles all, so that no test waits."""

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


if __name__ == "__main__":
    from stream_hucb import Config, Processor

    paths = ["user>user>item", "user>item>tag>item"]
    for kind in ("fused", "hucb", "c3ucb", "popularity"):
        Processor(Config(policy={"kind": kind, "meta_paths": paths, "half_life_seconds": 60})).warm_up()
