"""Compiles a TensorFlow program for a device that is not here. Only JAX's compiler can, so it goes there as HLO."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hloprobe.execute import hlo_workloads
from hloprobe.run.workload import Workload

Manifest = dict[str, Any]

_FROM_TENSORFLOW = ("name", "occurrence", "calls", "trace_seconds", "in_script")


def as_jax_capture(
    manifest: Manifest, folder: Path, scratch: Path, capture: Callable[[Manifest, Path], Manifest]
) -> Manifest:
    """Turns each unit in the folder into a JAX one, whose ops have the lines of the TensorFlow ops that made them."""
    units, environment = [], manifest["environment"]
    for unit in manifest["units"]:
        own, converted = folder / unit["id"], scratch / "converted"
        tags = json.loads((own / "tags.json").read_text(encoding="utf-8"))
        prepared = hlo_workloads.prepare(own / "program.hlo", None, scratch, lambda _: None)
        for origin in prepared["origins"].values():
            named = [tags[tag] for tag in re.findall(r"[A-Za-z0-9]*_hp\d+", origin["scope"]) if tag in tags][::-1]
            origin["frames"] = [frame for op in named for frame in op["frames"]]
            origin["scope"] = named[0]["scope"] if named else ""
        source = Workload("file", str(own / "program.hlo"), target=manifest["source"]["target"])
        made = capture(source.as_dict() | prepared | {"module_name": unit["name"]}, converted)
        shutil.rmtree(own)
        shutil.move(converted / made["units"][0]["id"], own)
        units.append(made["units"][0] | {key: unit[key] for key in ("id", *_FROM_TENSORFLOW) if key in unit})
        environment = made["environment"]
    return manifest | {"framework": "jax", "is_tensorflow": True, "environment": environment, "units": units}
