"""Captures the modules that JAX compiles, and the arguments that they are called with."""

import contextlib
import platform
import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from .. import arrays
from ..capture import Captured, Recorder, Seen
from ..inputs import read_inputs
from ..protocol import Json, Refusal, write_json
from ..timeline import COMPILING, OURS, RUNNING, TRACING
from . import layers, private, stablehlo


def environment(target: Json | None = None) -> Json:
    devices = jax.devices()
    return {
        "python": platform.python_version(),
        "versions": {"jax": jax.__version__, "jaxlib": jaxlib.__version__},
        "platform": {"cuda": "gpu"}.get(target["platform"], "tpu") if target else devices[0].platform,
        "device": target["name"] if target else devices[0].device_kind,
        "devices": len(devices),
    }


@contextlib.contextmanager
def watching(
    recorder: Recorder, stop_at: str = "", names: Sequence[str] = (), is_disposable: bool = False
) -> Iterator[None]:
    """A disposable process never runs what it compiles here, so an empty program will do to see the arguments."""
    known: dict[int, tuple[Any, Seen, Json]] = {}
    timeline, latest = recorder.timeline, {"tracing": 0.0, "lowering": 0.0}

    def on_step(step: str, seconds: float) -> None:
        latest[step] = seconds  # A function's trace ends after those of all that it calls.
        timeline.add(TRACING, seconds)

    def on_compile(module: Any, options: Any, devices: list[Any], callbacks: Any, proceed: Callable[[Any], Any]) -> Any:
        details = {
            "options": private.describe_options(options),
            "devices": [device.id for device in devices],
            "platform": devices[0].platform,
            "live": "it calls back into Python" if callbacks else "",
            "argument_names": list(names),
        }
        with timeline.span(OURS):
            program = private.bytecode(module)
            seen = recorder.add("jax", stablehlo.name_of(module), _saver(program, details))
            invocation = None if stop_at else private.invocation()
        seen.trace_seconds = latest["lowering"] + (recorder.trace_seconds or latest["tracing"])
        seen.is_eager, seen.size = bool(invocation and invocation.is_the_frameworks), len(program)
        latest.update(tracing=0.0, lowering=0.0)
        if stop_at == "compile":
            seen.arrays = []
            raise Captured
        executable = None
        if is_disposable and len(devices) == 1 and not callbacks:
            with contextlib.suppress(Exception):  # Not every result can be a tensor of zeros.
                executable = proceed(stablehlo.emptied(module))
        start = time.perf_counter()
        executable = executable or proceed(module)
        timeline.add(COMPILING, seconds := time.perf_counter() - start)
        if invocation:
            timeline.add_compile(invocation, seen.trace_seconds + seconds)
        known[id(executable)] = executable, seen, details
        return executable

    def on_call(executable: Any, flat: list[Any], effects: bool, proceed: Callable[[list[Any]], Any]) -> Any:
        if id(executable) not in known:
            if stop_at and not known:
                raise Captured
            return proceed(flat)
        _, seen, details = known[id(executable)]

        def copy() -> list[Any]:
            if effects or details["options"]["replicas"] > 1:
                details["live"] = details["live"] or "it has side effects or replicas"
                return []
            details["shardings"] = [private.describe_sharding(array) for array in flat]
            # A call that is stopped consumes nothing, so its arguments need no copy.
            return [np.asarray(array) if stop_at else np.array(array) for array in flat]

        recorder.hold(seen, copy)
        if stop_at:
            raise Captured
        jax.block_until_ready(flat)
        # Copied first, since the call may consume them.
        given = copy() if recorder.seeks_nan and recorder.wants(seen) and not seen.made_nan else None
        start = time.perf_counter()
        outputs = jax.block_until_ready(proceed(flat))
        seen.seconds.append(time.perf_counter() - start)
        timeline.add(RUNNING, seen.seconds[-1])
        if given and _worst_value(outputs) > max(_worst_value(given), seen.is_eager):
            seen.arrays, seen.made_nan, seen.held_call = given, True, len(seen.seconds) - 1
        return outputs

    with (
        private.on_one_host(),
        private.hooked(on_compile, on_call),
        private.listening(*(partial(on_step, step) for step in latest)),
    ):
        yield


def _worst_value(values: Sequence[Any]) -> int:
    """2 if any is NaN, 1 if any is infinite, and else 0."""
    floats = [np.asarray(value) for value in values if jax.dtypes.issubdtype(value.dtype, np.inexact)]
    return max((2 if np.isnan(a).any() else 1 for a in floats if not np.isfinite(a).all()), default=0)


def traced(fn: Any, args: tuple[Any, ...]) -> tuple[Any, Any]:
    """The jitted function, traced ahead so that whatever tracing runs eagerly is not taken for the workload."""
    jitted = fn if private.is_jitted(fn) else jax.jit(fn)
    return jitted, jitted.trace(*args)


def record_function(fn: Any, args: tuple[Any, ...], recorder: Recorder, source: Json) -> None:
    names, recorder.is_jitted = private.parameter_names(fn), private.is_jitted(fn)
    has_shapes = any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in jax.tree.leaves(args))
    private.refuse_several_hosts(jax.process_count())
    if source.get("target") or (has_shapes and source.get("accepts_shapes")):
        source["compile_only"] = True
        return _record_without_running(fn, args, recorder, source.get("target"))
    if has_shapes:
        raise Refusal(
            "The workload gives shapes, which cannot be timed. Give arrays, add --target h100,"
            " or use `hloprobe profile` for its memory and compile time."
        )
    for attempt in range(2):
        if attempt:  # A notebook has compiled this function before, so the hook saw nothing.
            jax.clear_caches()
        with recorder.tracing():
            jitted, _ = traced(fn, args)
        if private.has_run(jitted):
            jitted.clear_cache()  # Or it would run again, past the hook, and donate.
        with watching(recorder, "call", names, source["kind"] == "function"), contextlib.suppress(Captured):
            jitted(*args)
        if recorder.seen:
            return


def _record_without_running(fn: Any, args: tuple[Any, ...], recorder: Recorder, target: Json | None) -> None:
    sharding = jax.sharding.SingleDeviceSharding(_target_device(target) if target else jax.devices()[0])
    is_mesh = bool(target and target.get("count", 1) > 1)

    def abstract(leaf: Any) -> Any:
        is_array = hasattr(leaf, "shape") and hasattr(leaf, "dtype")
        # On a mesh, the workload's own shardings are over CPUs that stand in for the target's devices.
        own = getattr(leaf, "sharding", None) if is_mesh else sharding
        placed = own if not is_mesh or (own and len(own.device_set) > 1) else None
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=placed) if is_array else leaf

    with recorder.tracing():
        program = traced(fn, jax.tree.map(abstract, args))[1]
        recorder.traced = True
        try:
            lowered = program.lower(lowering_platforms=(target["platform"],) if target else None)
        except NotImplementedError as error:
            raise RuntimeError(f"{error}{private.where_used(program, str(error))}") from None
    with watching(recorder, "compile", private.parameter_names(fn)), contextlib.suppress(Captured):
        lowered.compile()


def _target_device(target: Json) -> Any:
    try:
        return private.devices_without_hardware(target)[0]
    except Exception as error:
        raise Refusal(
            f"jax {jax.__version__} cannot compile for {target['name']}: {str(error)[:400]}\n"
            "Check the spec, and that the plugin's version is jaxlib's (`hloprobe doctor`)."
        ) from None


def record_file(source: Json, recorder: Recorder) -> None:
    data, written_names = Path(source["program"]).read_bytes(), source.pop("parameter_names", None)
    if source.get("target"):
        _target_device(source["target"])
    try:
        if source["format"] == "stablehlo":
            module = private.parse(data)
        else:
            module = private.from_hlo(data.decode() if source["format"] == "hlo" else data)
        types = [stablehlo.array_type(parameter["type"]) for parameter in stablehlo.parameters(module)]
    except Exception as error:
        raise Refusal(
            f"jax {jax.__version__} cannot read {source['path']}: {str(error)[:600]}\n"
            "Use the version that wrote it, with --python."
        ) from None
    partitions = re.search(r"num_partitions = (\d+)", module.operation.get_asm(large_elements_limit=8)[:2000])
    count = int(partitions[1]) if partitions else 1
    if count > 1:
        raise Refusal(f"{source['path']} is partitioned over {count} devices. Sweep the script that made it.")
    details = {"options": {}, "devices": [0], "platform": "", "live": "", "origins": source.pop("origins", {})}
    seen = recorder.add(
        "jax", source["module_name"] or stablehlo.name_of(module), _saver(private.bytecode(module), details)
    )
    if source.get("target") or source.get("compile_only"):
        seen.arrays = []
        return
    usable = [kind for kind in types if kind]
    if len(usable) < len(types):
        raise Refusal(f"{source['path']} takes a token or a dynamic shape. Sweep the script that made it.")
    if source.get("inputs"):
        names = written_names or [[own["name"]] if own["name"] else [] for own in stablehlo.parameters(module)]
        seen.arrays = read_inputs(source["inputs"], usable, names, recorder.notes)
        return
    seen.arrays = arrays.invent(usable)
    recorder.notes.append(
        "The inputs were invented. Loops, indices and errors can depend on them; --inputs FILE.npz gives real ones."
    )


def _saver(program: bytes, details: Json) -> Callable[[Seen, Path], Json]:
    def save(seen: Seen, folder: Path) -> Json:
        module = private.parse(program)
        fingerprint, parameters = stablehlo.fingerprint(module), stablehlo.parameters(module)
        (module, tags), origins = stablehlo.tag(module), details.pop("origins", {})
        for entry in tags.values():
            entry.update(origins.get(entry["scope"], {}))
        layers.add_lines(tags)
        write_json(folder / "tags.json", tags)
        (folder / "program.mlirbc").write_bytes(private.bytecode(module))
        arrays.save_all(folder / "inputs", seen.arrays or [])
        custom_calls = any(entry["op"] in ("custom_call", "cholesky", "triangular_solve") for entry in tags.values())
        described = {"parameters": parameters, "output_names": stablehlo.output_names(module)}
        return {**details, **described, "fingerprint": fingerprint, "custom_calls": custom_calls}

    return save
