"""Time start-up, detection, generator steps, sampling and t-SNE at their default settings, at two sizes."""

import tempfile
from importlib import import_module
from pathlib import Path

import measuring

GENERATOR_STEPS, SAMPLES = 1000, 15_000


def waits(folder, share, device):
    import numpy as np
    import scenes

    from cgda.config.schema import Generator
    from cgda.data.images import decode
    from cgda.data.pools import CropSpec, Pool
    from cgda.detection.yolo import detect, fit_detector
    from cgda.generators import fit_generator, new_generator
    from cgda.generators.sampling import synthesise
    from cgda.pipeline.evidence import MAPPED
    from cgda.report.selection import embed

    rng, spec, settings = np.random.default_rng(0), CropSpec(classes=("a", "b"), channels=1), Generator()
    frames, steps, samples = (max(1, round(share * usual)) for usual in (scenes.FRAMES, GENERATOR_STEPS, SAMPLES))
    boxes = scenes.write_frames(folder, 10 * frames)
    files = [folder / "frames" / name for name in boxes.image.unique()]
    first = [(decode(files[0]), boxes[boxes.image == boxes.image[0]][scenes.CORNERS].to_numpy())]
    fitting = {"model": "yolov8n.yaml", "steps": 1, "batch": 2, "size": 512, "lr": 0.002, "seed": 0}
    fit_detector(first, device=device, out=folder / "model", scratch=folder, on_loss=lambda *_: None, **fitting)
    for scale in (1, 10):
        with measuring.measured("detection, by a barely trained YOLOv8n", frames=scale * frames) as row:
            images = ((file.name, decode(file)) for file in files[: scale * frames])
            detect(folder / "model", images, floor=0.01, device=device)
        yield row
        pool = Pool.of(spec, rng.integers(0, 256, (scale * scenes.CROPS, *spec.shape), np.uint8), "noise")
        model = new_generator(settings, spec)
        with measuring.measured("generator", steps=steps, crops=len(pool)) as row:
            fit_generator(model, pool, steps, settings, device)
        yield row
        with measuring.measured("sampling", images=scale * samples) as row:
            synthesise(model, scale * samples, 0, device)
        yield row
    with measuring.measured("t-SNE, of as many points at any size", points=sum(MAPPED.values())) as row:
        embed({name: rng.normal(size=(count, 512)) for name, count in MAPPED.items()})
    yield row


def main():
    parser = measuring.parser(__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the usual frames, steps and samples")
    options = parser.parse_args()
    with measuring.measured("start-up: importing what trains") as start_up:
        import_module("cgda.pipeline.trials")
    from cgda.training.devices import resolve_device

    with tempfile.TemporaryDirectory() as folder:
        rows = list(waits(Path(folder), options.share, resolve_device(options.device)))
    measuring.show([start_up, *rows], options.json)


if __name__ == "__main__":
    main()
