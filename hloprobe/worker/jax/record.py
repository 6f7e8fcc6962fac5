"""Captures the modules that JAX compiles, and the arguments that they are called with."""

import contextlib
import platform
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np

from .. import arrays
from ..capture import Captured, Recorder, Seen
from ..protocol import Json, Refusal, write_json
from . import private, stablehlo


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

    def on_compile(module: Any, options: Any, devices: list[Any], callbacks: Any, proceed: Callable[[Any], Any]) -> Any:
        details = {
            "options": private.describe_options(options),
            "devices": [device.id for device in devices],
            "platform": devices[0].platform,
            "live": "it calls back into Python" if callbacks else "",
            "argument_names": list(names),
        }
        seen = recorder.add("jax", stablehlo.name_of(module), _saver(private.bytecode(module), details))
        if stop_at == "compile":
            seen.arrays = []
            raise Captured
        executable = None
        if is_disposable and len(devices) == 1 and not callbacks:
            with contextlib.suppress(Exception):  # Not every result can be a tensor of zeros.
                executable = proceed(stablehlo.emptied(module))
        executable = executable or proceed(module)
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
            return [np.array(array) for array in flat]

        recorder.hold(seen, copy)
        if stop_at:
            raise Captured
        jax.block_until_ready(flat)
        start = time.perf_counter()
        outputs = jax.block_until_ready(proceed(flat))
        seen.seconds.append(time.perf_counter() - start)
        return outputs

    with private.hooked(on_compile, on_call):
        yield


def traced(fn: Any, args: tuple[Any, ...]) -> tuple[Any, Any]:
    """The jitted function, traced ahead so that whatever tracing runs eagerly is not taken for the workload."""
    jitted = fn if private.is_jitted(fn) else jax.jit(fn)
    return jitted, jitted.trace(*args)


def record_function(fn: Any, args: tuple[Any, ...], recorder: Recorder, source: Json) -> None:
    names, recorder.is_jitted = private.parameter_names(fn), private.is_jitted(fn)
    if target := source.get("target"):
        sharding = jax.sharding.SingleDeviceSharding(_target_device(target))

        def abstract(leaf: Any) -> Any:
            is_array = hasattr(leaf, "shape") and hasattr(leaf, "dtype")
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding) if is_array else leaf

        program = traced(fn, jax.tree.map(abstract, args))[1]
        recorder.traced = True
        try:
            lowered = program.lower(lowering_platforms=(target["platform"],))
        except NotImplementedError as error:
            raise RuntimeError(f"{error}{private.where_used(program, str(error))}") from None
        with watching(recorder, "compile", names), contextlib.suppress(Captured):
            lowered.compile()
        return
    if any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in jax.tree.leaves(args)):
        raise Refusal("The workload gives shapes, which cannot be timed. Give arrays, or add --target h100.")
    for attempt in range(2):
        if attempt:  # A notebook has compiled this function before, so the hook saw nothing.
            jax.clear_caches()
        jitted, _ = traced(fn, args)
        jitted.clear_cache()  # Or a function that has run before would run again, past the hook, and donate.
        with watching(recorder, "call", names, source["kind"] == "function"), contextlib.suppress(Captured):
            jitted(*args)
        if recorder.seen:
            return


def _target_device(target: Json) -> Any:
    try:
        return private.devices_without_hardware(target)[0]
    except Exception as error:
        raise Refusal(
            f"jax {jax.__version__} cannot compile for {target['name']}: {str(error)[:400]}\n"
            "Check the spec, and that the plugin's version is jaxlib's (`hloprobe doctor`)."
        ) from None


def record_file(source: Json, recorder: Recorder) -> None:
    data = Path(source["program"]).read_bytes()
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
        seen.arrays = arrays.read_inputs(source["inputs"], usable)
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
        write_json(folder / "tags.json", tags)
        (folder / "program.mlirbc").write_bytes(private.bytecode(module))
        arrays.save_all(folder / "inputs", seen.arrays or [])
        custom_calls = any(entry["op"] in ("custom_call", "cholesky", "triangular_solve") for entry in tags.values())
        return {**details, "fingerprint": fingerprint, "parameters": parameters, "custom_calls": custom_calls}

    return save
