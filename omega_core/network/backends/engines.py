"""Building, caching and checking engines. None is handed out before it has matched PyTorch in this process."""

import logging
import tempfile
from pathlib import Path

from omega_core.errors import OmegaError, first_line
from omega_core.network.backend import Backend, Plan
from omega_core.network.backends import cache, check, machine
from omega_core.network.backends.compiler import Compiler, Engine
from omega_core.network.model.catalogue import BUNDLED_SHA256, Checkpoint

log = logging.getLogger("omega")


class NotBuilt(Exception):
    """An engine is missing from the cache, and building was not allowed."""


class Refused(OmegaError):
    """No precision gave an engine that matches PyTorch."""


class Mismatch(Refused):
    """An engine ran, and gave wrong numbers. No other fault is remembered: a full disk or a busy GPU may pass."""


class EngineBuilder:
    def __init__(self, source: Checkpoint, plan: Plan, compiler: Compiler, may_build: bool) -> None:
        """What is built from shipped graphs takes only seconds, and needs no leave."""
        self._shipped = compiler.builds_shipped and source.digest == BUNDLED_SHA256
        self.source, self.plan, self.compiler, self.may_build = source, plan, compiler, may_build or self._shipped

    def open(self, only_float32: bool = False) -> Backend:
        """Each stage at the fastest precision that matches. Raises `NotBuilt` or `Refused`."""
        chosen = {stage: self._best(stage, only_float32) for stage in self.plan.inputs()}
        name = f"{self.compiler.name} ({', '.join(f'{stage} {kind}' for stage, (kind, _) in chosen.items())})"
        return self.compiler.backend(self.plan, name, {stage: engine for stage, (_, engine) in chosen.items()})

    def _best(self, stage: str, only_float32: bool) -> tuple[str, Engine]:
        missing = []
        for precision in ("float32",) if only_float32 else self.compiler.precisions(stage):
            try:
                engine = self._engine(stage, precision)
            except NotBuilt:
                missing.append(precision)
            except Refused as outcome:
                reason = f"{self.compiler.name} {stage} in {precision} {outcome}"
                log.warning("refused: %s", reason)
            else:
                if missing:
                    log.info("%s is not built in %s, which `omega build-engine` tries", stage, missing[0])
                return precision, engine
        raise NotBuilt if missing else Refused(reason)

    def _engine(self, stage: str, precision: str) -> Engine:
        """A checked engine. One that mismatches is rebuilt if cached, and refused for good if fresh."""
        entry = cache.Entry(
            f"{stage}-{precision}", self.source.digest, self.plan, self.compiler.name, self.compiler.identity
        )
        refusal = entry.folder / "refused.txt"
        if entry.is_whole():
            if refusal.exists():
                raise Refused(refusal.read_text())
            try:
                return self._load(stage, precision, entry.folder)
            except Mismatch as mismatch:
                log.warning("the cached %s engine %s: it will be rebuilt", stage, str(mismatch))
                entry.discard()
        if not self.may_build:
            raise NotBuilt

        def build(folder: Path) -> None:
            self._recorded()
            log.info("building %s %s in %s (%s)", self.compiler.name, stage, precision, check.describe(self.plan))
            self._compile(stage, precision, folder)
            machine.free_memory()

        try:
            entry.ensure(build)
        except OmegaError:
            raise
        except Exception as error:
            raise Refused(f"could not be built: {first_line(error)}") from error
        if refusal.exists():  # by another process, which was building it
            raise Refused(refusal.read_text())
        try:
            return self._load(stage, precision, entry.folder)
        except Mismatch as mismatch:
            reason = str(mismatch)
        entry.discard()
        entry.ensure(lambda _: refusal.write_text(reason))
        raise Refused(reason)

    def _compile(self, stage: str, precision: str, folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            onnx = Path(scratch) / "stage.onnx"
            self._export(stage, precision, onnx)
            self.compiler.build(onnx, precision, folder, [given for given, _ in check.cases(stage, self._recorded())])

    def _load(self, stage: str, precision: str, folder: Path) -> Engine:
        recorded = self._recorded()
        try:
            engine = self.compiler.load(folder)
            error = check.error(self.compiler.backend(self.plan, "", {stage: engine}), stage, recorded)
        except Exception as failure:  # each runtime has exception types of its own
            raise Refused(f"does not run: {first_line(failure)}") from failure
        if not error <= (allowed := check.TOLERANCE[precision]):
            raise Mismatch(f"differs from PyTorch by {error:.1%} (at most {allowed:.0%} is allowed)")
        return engine

    def _recorded(self) -> Path:
        def record(folder: Path) -> None:
            log.info("preparing engines (%s); they are kept for later runs", check.describe(self.plan))
            check.record(self._reference(), folder)

        entry = cache.Entry("answers", self.source.digest, self.plan, self._shipped)
        if not (self.may_build or entry.is_whole()):
            raise NotBuilt
        return entry.ensure(record)

    def _export(self, stage: str, precision: str, path: Path) -> None:
        if self._shipped:
            from omega_core.network.backends import shipped

            shipped.export(self.plan, stage, path)
        else:
            from omega_core.network.backends.export import export
            from omega_core.network.model.checkpoint import load

            export(load(self.source), self.plan, stage, precision, path)

    def _reference(self) -> Backend:
        if self._shipped:
            from omega_core.network.backends import shipped

            return shipped.reference(self.plan)
        from omega_core.network.backends.pytorch import PlainTorch
        from omega_core.network.model.checkpoint import load

        return PlainTorch(self.plan, load(self.source))
