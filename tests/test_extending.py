"""The example of docs/extending.md, as an installed package."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/extending.md"
USE = """
import numpy as np
import cgda
from cgda.pipeline.dvc import code

images = np.random.default_rng(0).integers(0, 60, (40, 16, 16), np.uint8)
images[::2] += 150
cgda.CGDAClassifier("baseline", backbone="tiny", steps=40, size=16).fit(images, ["hot", "cold"] * 20).save("model")
assert cgda.load("model").predict(images[:2]).tolist() == ["hot", "cold"]

def stage_hash(*mentioned):
    code._piece.cache_clear(), code._statements.cache_clear()
    return code.code_hash(("cgda.pipeline.stages.arms", "supervised"), mentioned)

before = stage_hash("tiny"), stage_hash()
source = open("tiny_net.py").read()
print(source.replace("ReLU", "GELU"), file=open("tiny_net.py", "w"), flush=True)
assert (stage_hash("tiny") != before[0], stage_hash()) == (True, before[1])
"""


def test_another_packages_backbone_trains_loads_predicts_and_is_hashed(tmp_path):
    module, project = re.findall(r"```\w+\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    ((group, entries),) = tomllib.loads(project)["project"]["entry-points"].items()
    (tmp_path / "tiny_net.py").write_text(module)
    (record := tmp_path / "tiny_net-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: tiny-net\nVersion: 1\n")
    (record / "entry_points.txt").write_text(f"[{group}]\n" + "".join(f"{n} = {to}\n" for n, to in entries.items()))
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, check=True)
