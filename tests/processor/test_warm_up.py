import subprocess
import sys

SCRIPT = """
from tests.compiled import kernels
from stream_hucb import Config, Processor
kinds = ("fused", "hucb", "c3ucb", "popularity")
variants = [{"name": kind, "share": 0.2, "policy": {"kind": kind}} for kind in kinds]
experiment = {"name": "all", "variants": [*variants, {"name": "theirs", "share": 0.2, "external": True}]}
paths = ["user>user>item", "user>item>tag>item", "user>item>user>item"]
policy = {"kind": "random", "meta_paths": paths, "half_life_seconds": 60, "feature_dimensions": 2}
Processor(Config(policy=policy, experiment=experiment)).warm_up()
for name, ready in kernels("stream_hucb").items():
    print(name, ready)
"""


def test_no_kernel_is_left_to_compile_whatever_comes_later():
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines()
    assert [line for line in lines if line.endswith("False")] == []
    assert "stream_hucb.policies.papers.c3ucb._learn True" in lines
