"""One tiny dataset, written in each format."""

import io
import json

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 40, 20
CLASSES = ["car", "vélo"]
BOXES = {
    "train/a é.png": [(2.5, 3, 12, 9.25, "car"), (20, 1, 39, 18, "vélo")],
    "train/empty.png": [],
    "test/a é.png": [(0, 0, 40, 20, "vélo")],
}


def picture(seed=0, size=(WIDTH, HEIGHT), kind="PNG", **options):
    pixels = np.random.default_rng(seed).integers(0, 256, size[::-1], dtype=np.uint8)
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, **options)
    return stream.getvalue()


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def pictures(*names):
    return {name: picture(seed) for seed, name in enumerate(names)}


def coco_text(boxes):
    rows = [(index, box) for index, found in enumerate(boxes.values()) for box in found]
    images = [{"id": i, "file_name": name, "width": WIDTH, "height": HEIGHT} for i, name in enumerate(boxes)]
    annotations = [
        {"id": i, "image_id": image, "category_id": CLASSES.index(label), "bbox": [x, y, right - x, bottom - y]}
        for i, (image, (x, y, right, bottom, label)) in enumerate(rows)
    ]
    categories = [{"id": i, "name": name} for i, name in enumerate(CLASSES)]
    return json.dumps({"images": images, "categories": categories, "annotations": annotations}, indent=1)


def voc_text(boxes, size=(WIDTH, HEIGHT)):
    objects = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for x, y, right, bottom, label in boxes
    )
    return f"<annotation>\n<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>"


def yolo_text(boxes):
    return "".join(
        f"{CLASSES.index(label)} {(x + right) / 2 / WIDTH:.6f} {(y + bottom) / 2 / HEIGHT:.6f} "
        f"{(right - x) / WIDTH:.6f} {(bottom - y) / HEIGHT:.6f}\n"
        for x, y, right, bottom, label in boxes
    )


def coco(boxes):
    return {"annotations.json": coco_text(boxes)}


def voc(boxes):
    return {name.replace(".png", ".xml"): voc_text(found) for name, found in boxes.items()}


def yolo(boxes):
    labels = {name.replace(".png", ".txt"): yolo_text(found) for name, found in boxes.items()}
    return {"data.yaml": "train: ../train\ntest: [test]\nnames:\n  0: car\n  1: vélo\n", **labels}


def csv(boxes):
    rows = [",".join(map(str, (name, *box))) for name, found in boxes.items() for box in found or [[""] * 5]]
    return {"boxes.csv": "\n".join(["image,xmin,ymin,xmax,ymax,label", *rows, ""])}


BOX_WRITERS = {"coco": coco, "voc": voc, "yolo": yolo, "csv": csv}


def sample(kind, boxes=BOXES):
    """The files of a dataset in one format, by name."""
    if kind == "folders":
        return pictures("train/car/a.png", "train/vélo/a.png", "test/car/b.png")
    if kind == "solar":
        labels = {"train/a.png": "car", "train/b.png": "vélo", "test/c.png": "car"}
        listed = {name: {"image_filepath": name, "anomaly_class": label} for name, label in labels.items()}
        return pictures(*labels) | {"module_metadata.json": json.dumps(listed)}
    return pictures(*boxes) | BOX_WRITERS[kind](boxes)
