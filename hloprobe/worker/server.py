"""Answers messages until its channel closes."""

import dataclasses
import importlib
import json
import platform
import socket
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from . import messages
from .protocol import Job, Json, Refusal
from .sampling import Sampler


def serve(channel: socket.socket) -> None:
    server = Server()
    for line in channel.makefile("rb"):
        kind, fields = json.loads(line)
        try:
            reply = {"value": server.answer(getattr(messages, kind)(**fields))}
        except Refusal as refusal:
            reply = {"refusal": str(refusal)}
        except Exception as error:
            from .sources import users_traceback

            reply = {"error": users_traceback(error)}
        sys.stdout.flush()
        channel.sendall(json.dumps(reply, default=dataclasses.asdict).encode() + b"\n")


class Server:
    def __init__(self) -> None:
        self._programs: dict[str, list[Sampler]] = {}
        self._arguments: Json = {}
        self._framework = ""

    def answer(self, message: messages.Message[Any]) -> Any:
        handlers: dict[type, Callable[[Any], Any]] = {
            messages.Describe: self._describe,
            messages.StartFramework: self._start_framework,
            messages.Capture: self._capture,
            messages.Compile: self._compile,
            messages.Slice: self._slice,
            messages.Warm: self._warm,
            messages.Call: self._call,
            messages.Trace: self._trace,
            messages.CheckOutputs: self._check_outputs,
        }
        return handlers[type(message)](message)

    def _describe(self, _: messages.Describe) -> messages.Interpreter:
        packages = {(d.metadata["Name"] or "").lower().replace("_", "-"): d.version for d in metadata.distributions()}
        return messages.Interpreter(platform.python_version(), packages)

    def _start_framework(self, message: messages.StartFramework) -> Json:
        return dict(_replay(message.framework).environment())

    def _capture(self, message: messages.Capture) -> Json:
        from .capture import capture

        return capture(message.source, Path(message.folder))

    def _compile(self, message: messages.Compile) -> dict[str, messages.CompileCost]:
        self._framework, job = message.manifest["framework"], Job(message, self._arguments)
        self._programs[message.program] = [Sampler(unit) for unit in _replay(self._framework).compile_units(job)]
        return job.costs

    def _slice(self, message: messages.Slice) -> None:
        from .jax.regions import save_region

        save_region(Path(message.folder), message.tags, Path(message.into))

    def _warm(self, message: messages.Warm) -> None:
        for sampler in self._programs[message.program]:
            sampler.warm()

    def _call(self, message: messages.Call) -> dict[str, messages.Sample]:
        take = Sampler.queued_sample if message.queued else Sampler.sample
        return {sampler.unit.id: take(sampler, message.burst_seconds) for sampler in self._programs[message.program]}

    def _trace(self, message: messages.Trace) -> dict[str, str]:
        paths = {}
        for sampler in self._programs[message.program]:
            path = Path(message.folder) / f"{sampler.unit.id}.xplane.pb"
            with _replay(self._framework).profiling(path):
                for _ in range(message.calls):
                    sampler.call()
            paths[sampler.unit.id] = str(path)
        return paths

    def _check_outputs(self, message: messages.CheckOutputs) -> messages.Outputs:
        from . import arrays

        worst: Json = {"error": 0.0, "within": True, "detail": "", "count": 0}
        for number, unit in enumerate(sampler.unit for sampler in self._programs[message.program]):
            folder = Path(message.folder) / str(number)
            if message.save:
                arrays.save_all(folder, unit.outputs())
            first = arrays.compare(arrays.load_all(folder), unit.outputs(), message.tolerance)
            if first["within"] and not message.save:
                # Without its copies, a program can overwrite its inputs or constants, and be right only once.
                second = arrays.compare(arrays.load_all(folder), unit.outputs(), message.tolerance)
                first = first if second["within"] else {**second, "detail": f"on a second call, {second['detail']}"}
            worst = {**max(worst, first, key=arrays.severity), "count": worst["count"] + first["count"]}
        return messages.Outputs(**worst)


def _replay(framework: str) -> ModuleType:
    return importlib.import_module(f".{framework}.replay", __package__)
