"""Peak memory beyond the mapped pools at the thermal paper's size: cropping, then MixMatch steps of VGG16-BN.

The simulated crops take 1.8 GB of temporary disk space.
"""

import tempfile
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import measuring

from cgda.memory import keep_freed_memory

LABELLED, UNLABELLED, SIZE = 170_000, 260_000, 64


def measure(folder, options):
    import numpy as np
    import scenes

    from cgda.config import params
    from cgda.config.profiles import ATR
    from cgda.data.pools import CropSpec, Pool
    from cgda.experiment.pools import split_training
    from cgda.pipeline.frames import Frames
    from cgda.pipeline.stages.crops import _write
    from cgda.training.arm_jobs import make_job
    from cgda.training.devices import resolve_device
    from cgda.training.jobs import ClassifierLearner
    from cgda.training.loop import Run

    config, device = params.configure(ATR, {"data.path": str(folder / "frames")}), resolve_device(options.device)
    boxes = scenes.write_frames(folder, scenes.FRAMES)
    index = boxes.sample(LABELLED + UNLABELLED, replace=True, random_state=0)
    strong = np.arange(len(index)) < LABELLED
    index = index.assign(label=index.label.where(strong, ""), source=np.where(strong, "strong", "u_low"))
    spec, stage = CropSpec(classes=scenes.CLASSES, channels=1, size=SIZE), SimpleNamespace(config=config, device=device)
    with measuring.measured("cropping", crops=len(index)) as row:
        _write(stage, folder / "pool", Frames(boxes[["image"]], boxes, False), index, spec)
    yield row
    with measuring.measured("training", steps=options.steps, batch=config.train.batch) as row:
        pools = split_training(Pool.open(folder / "pool"))
        job = make_job("mixmatch", pools | {"validation": pools["d_l"][:64]}, config, 0)
        # The first steps of a run of full length, whose feeds fill up as they always do.
        list(islice(Run(ClassifierLearner(job, device), job.checkpoint(folder)).steps(), options.steps))
    yield row


def main():
    parser = measuring.parser(__doc__)
    parser.add_argument("--steps", type=int, default=2)
    options = parser.parse_args()
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        measuring.show(list(measure(Path(folder), options)), options.json)


if __name__ == "__main__":
    main()
