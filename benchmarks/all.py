"""Every benchmark, each in a process of its own, on the hardware that is found. docs/performance.md explains the rows.

A GPU gets the full settings. A CPU gets smaller ones, which each row states, unless --full is given.
"""

import json
import platform
import subprocess
import sys
from pathlib import Path

import measuring
import psutil
import torch

from cgda.training.devices import has_bf16, resolve_device

# A row's script with its full settings, and what a CPU adds to them.
ROWS = {
    "step": ("train_step.py", ""),
    "fixmatch": ("train_step.py --method fixmatch", "--batch 16 --steps 1"),
    "sweep": ("train_step.py --runs 8", "--backbone small --batch 32 --steps 10"),
    "semilearn": ("peers.py --steps 313 --seeds 1", "--batch 16 --steps 4"),
    "accuracy": ("peers.py", "--backbone small --batch 16 --steps 800 --seeds 3"),
    "fold": ("fold.py", None),
    "stages": ("fold.py --little-training --commands", ""),
    "stages10": ("fold.py --little-training --scale 10", ""),
    "waits": ("waits.py", "--share 0.01"),
    "memory": ("memory.py", ""),
    "predict": ("predict.py", ""),
}
ALSO_COMPILED = ("step", "fixmatch", "sweep", "semilearn")


def commands(options, device):
    """Each picked row's name and arguments; None for one that would take a CPU hours."""
    for name in options.rows:
        full, smaller = ROWS[name]
        small = device.type == "cpu" and not options.full
        if small and smaller is None:
            yield name, None
            continue
        arguments = [*full.split(), *(smaller.split() if small else ()), "--device", str(device)]
        passed = {"peers.py": ["semilearn", "workers"], "train_step.py": ["workers"]}.get(arguments[0], [])
        for option in ["data", "weights"] if name == "fold" else passed:
            if (value := getattr(options, option)) is not None:
                arguments += [f"--{option}", str(value)]
        yield name, arguments
        if device.type == "cuda" and name in ALSO_COMPILED:
            yield f"{name}, compiled", [*arguments, "--compile"]


def run(arguments):
    if arguments is None:
        return {"left_out": "it takes hours on a CPU; --full runs it"}
    command = [sys.executable, Path(__file__).with_name(arguments[0]), *arguments[1:], "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    return {"failed": f"exit status {done.returncode}"} if done.returncode else json.loads(done.stdout)


def main():
    parser = measuring.parser(__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--full", action="store_true", help="a GPU's settings on a CPU too")
    parser.add_argument("--semilearn", help="the folder that it is installed in; without it, it is left out")
    parser.add_argument("--workers", type=int, help="of the other loops' loaders")
    parser.add_argument("--data", help="HIT-UAV's normal_xml folder, for the fold; by default, simulated frames")
    parser.add_argument("--weights", help="a file for the fold's recommended.weights, which is otherwise downloaded")
    options = parser.parse_args()

    device = resolve_device(options.device)
    hardware = {"device": torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()}
    hardware |= {"cores": psutil.cpu_count(), "threads": torch.get_num_threads(), "bf16": has_bf16(device)}
    hardware |= {"torch": str(torch.__version__), "load": psutil.getloadavg()[0]}
    results = {}
    if not options.json:
        measuring.show(hardware, False)
    for name, arguments in commands(options, device):
        print(f"\n{name}: {' '.join(arguments or ())}", file=sys.stderr, flush=True)
        results[name] = {"command": arguments, "result": run(arguments)}
        if not options.json:
            measuring.show(results[name]["result"], False)
    if options.json:
        print(json.dumps({"hardware": hardware, "rows": results}, indent=1))
    sys.exit(any("failed" in row["result"] for row in results.values()))


if __name__ == "__main__":
    main()
