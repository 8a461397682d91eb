"""A run's folder: its recipe, and its last whole checkpoint."""

import json
import shutil

from accelerate import Accelerator

from omega_core.errors import OmegaError
from omega_core.io.atomic import replacing
from training.config import FREE_ON_RESUME, Recipe
from training.weights import MODEL_FILE


class RunFolder:
    def __init__(self, recipe: Recipe, accelerator: Accelerator) -> None:
        """Refuses a folder that holds another recipe's run."""
        self.path, self.accelerator = recipe.out, accelerator
        fields = recipe.model_dump(mode="json", exclude=FREE_ON_RESUME)
        before = self.read("recipe.json") or {}
        if self.last_step() and (
            changed := [name for name in fields if fields[name] != before.get(name, fields[name])]
        ):
            raise OmegaError(f"{self.path} holds a run with another {', '.join(changed)}: choose a new --out")
        if not self.last_step() and (self.path / MODEL_FILE).exists():
            raise OmegaError(f"{self.path / MODEL_FILE} exists and would be overwritten: choose a new --out")
        accelerator.wait_for_everyone()
        self.write("recipe.json", fields)

    def read(self, name: str) -> dict | None:
        return json.loads((self.path / name).read_text()) if (self.path / name).exists() else None

    def write(self, name: str, content: dict) -> None:
        if self.accelerator.is_main_process:
            with replacing(self.path / name) as scratch:
                scratch.write_text(json.dumps(content, indent=1))

    def last_step(self) -> int:
        return max((int(folder.name.removeprefix("step-")) for folder in self.path.glob("step-[0-9]*")), default=0)

    def resume(self) -> int:
        if step := self.last_step():
            self.accelerator.load_state(str(self.path / f"step-{step}"))
        return step

    def save(self, step: int) -> None:
        """The last checkpoint goes only once the new one is whole."""
        partial, older = self.path / "partial", list(self.path.glob("step-[0-9]*"))
        self.accelerator.save_state(str(partial))
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            partial.rename(self.path / f"step-{step}")
            for folder in older:
                shutil.rmtree(folder)
        self.accelerator.wait_for_everyone()
