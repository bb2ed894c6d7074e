import os


def knob(name, default):
    return type(default)(os.environ.get("K_" + name, default))
