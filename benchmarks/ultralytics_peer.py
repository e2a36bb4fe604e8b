"""ultralytics' own trainer on a draw of detection.py, with all the classes. It writes its test detections as found.csv.

The network is YOLOv8n's neck and head on the pretrained backbone that cgda uses, or with --scratch, YOLOv8n itself.
Its settings are the defaults, 100 epochs among them, but for those that suit 20 frames on a CPU: 320 pixels, a step for
every 8 frames, and a frozen backbone, which halves the time.
"""

import argparse
import json
import os
import shutil
import time
from pathlib import Path

import matplotlib
import pandas as pd
import torch
import torchvision

from cgda.config.recipe import Recommended
from cgda.data.dataset import CORNERS
from cgda.detection.yolo.library import OFFLINE
from cgda.detection.yolo.pretrained import spec_of
from cgda.training.pretrained import pretrained_encoder

SIZE, BATCH = 320, 8
LEVELS = {4: 1, 6: 2, 9: 3}  # YOLOv8's layers at strides 8, 16 and 32, and ours


class Backbone(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = pretrained_encoder(spec_of(Recommended().backbone), Recommended().weights)

    def forward(self, images):
        return self.encoder.body.forward_intermediates(self.encoder.normalised(images), 3, intermediates_only=True)


@torchvision.models._api.register_model()
def pretrained_backbone(weights=None):
    return Backbone()


def on_pretrained_backbone(architecture):
    """The backbone's ten layers become four, so the head's references move."""
    widths = [level["num_chs"] for level in Backbone().encoder.body.feature_info][-3:]
    backbone = [[-1, 1, "TorchVision", [widths[-1], "pretrained_backbone", "DEFAULT", False]]]
    backbone += [[0, 1, "Index", [width, place]] for place, width in enumerate(widths)]
    head = [
        [[LEVELS.get(at, at - 6 * (at > 0)) for at in sources] if isinstance(sources, list) else sources, *rest]
        for sources, *rest in architecture["head"]
    ]
    return {"nc": 1, "scales": {"n": architecture["scales"]["n"]}, "backbone": backbone, "head": head}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name")
    parser.add_argument("--seconds", type=float, help="in place of 100 epochs")
    parser.add_argument("--scratch", action="store_true")
    options, began = parser.parse_args(), time.monotonic()
    out = options.folder / options.name
    (home := out / "settings/Ultralytics").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), home / "Arial.ttf")
    os.environ.update(OFFLINE, YOLO_CONFIG_DIR=str(home.parent), ULTRALYTICS_SAFE_LOAD="0")  # it loads only its own
    os.environ.pop("ULTRALYTICS_API_KEY", None)
    threads = torch.get_num_threads()
    import ultralytics
    from ultralytics.nn.tasks import yaml_model_load

    ultralytics.settings.update(dict.fromkeys(("sync", "mlflow", "dvc", "comet", "clearml", "raytune"), False))
    shutil.copytree(options.folder / "data/train", out / "train", dirs_exist_ok=True)  # it writes beside its labels
    names = json.loads((options.folder / "data/data.yaml").read_text())["names"]
    (out / "data.yaml").write_text(json.dumps({"train": "train/images", "val": "train/images", "names": names}))
    (out / "pretrained.yaml").write_text(json.dumps(on_pretrained_backbone(yaml_model_load("yolov8n.yaml"))))
    model = ultralytics.YOLO("yolov8n.yaml" if options.scratch else out / "pretrained.yaml")
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))  # it would leave a core idle
    settings = {
        "imgsz": SIZE,
        "batch": BATCH,
        "nbs": BATCH,
        "device": "cpu",
        "amp": False,
        "plots": False,
        "val": False,
    }
    settings |= {} if options.scratch else {"freeze": 1}
    settings |= {"time": (options.seconds - time.monotonic() + began) / 3600} if options.seconds else {}
    model.train(data=out / "data.yaml", project=options.folder, name=options.name, exist_ok=True, **settings)
    results = model.predict(options.folder / "data/test/images", conf=0.001, imgsz=SIZE, stream=True)
    rows = [(Path(each.path).name, *box) for each in results for box in each.boxes.data.tolist()]
    found = pd.DataFrame(rows, columns=["image", *CORNERS, "score", "label"])
    found.astype({"label": int}).to_csv(out / "found.csv", index=False)


if __name__ == "__main__":
    main()
