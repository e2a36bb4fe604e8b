"""Where a stage's jobs run: in turn on a CPU, and a few at once on a GPU."""

from collections.abc import Iterator, Sequence

from cgda.pipeline.stage import Stage
from cgda.training.jobs import Job, Trained, train
from cgda.training.loop import Log

TOGETHER_ON_A_GPU = 4


def execute(
    jobs: Sequence[Job], names: Sequence[str], logs: Sequence[Log], stage: Stage
) -> Iterator[tuple[int, Trained]]:
    """Each job's position and result, as it ends. Jobs that would train the same weights run once."""
    twins: dict[str, list[int]] = {}
    for position, job in enumerate(jobs):
        twins.setdefault(job.digest, []).append(position)
    distinct = [positions[0] for positions in twins.values()]
    company = TOGETHER_ON_A_GPU if stage.device.type == "cuda" else 1
    for start in range(0, len(distinct), company):
        group = distinct[start : start + company]
        title = ", ".join(dict.fromkeys(names[position] for position in group))
        results = train([jobs[i] for i in group], stage.device, stage.checkpoints, [logs[i] for i in group], title)
        for first, trained in zip(group, results, strict=True):
            yield from ((position, trained) for position in twins[jobs[first].digest])
