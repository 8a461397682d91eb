"""The training loop, on Accelerate: one process, or several under `torchrun`."""

import math
import os
import time
from typing import Any

import cv2
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, FullyShardedDataParallelPlugin
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing
from torch.optim import Optimizer
from torch.utils.data import DataLoader
from tqdm import tqdm

from omega_core.cli import stopping
from omega_core.errors import OmegaError
from omega_core.network.backends import inductor
from omega_core.network.model.layers import Block
from training import losses, optimisers, weights
from training.config import Recipe
from training.data.batches import Batches
from training.data.sample import Batch
from training.recipes.distill import Distillation
from training.recipes.objective import Objective
from training.recipes.self_supervised import SelfSupervision
from training.run_folder import RunFolder
from training.scoring import score

METHODS: dict[str, type[Objective]] = {
    "supervised": Objective,
    "distill": Distillation,
    "self-supervised": SelfSupervision,
}


class Trainer:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.began = time.monotonic()
        self.accelerator = _accelerator(recipe)
        if recipe.batch % self.accelerator.num_processes:
            raise OmegaError(
                f"batch ({recipe.batch}) must be a multiple of the {self.accelerator.num_processes} processes"
            )
        self.objective, self.lora = self._build()
        rank, config = (self.accelerator.process_index, self.accelerator.num_processes), self.objective.data_config
        self.batches = Batches(recipe, config, False, *rank)
        held_out, device = Batches(recipe, config, held_out=True), self.accelerator.device
        held_out.sources = held_out.sources if recipe.validation else self.batches.sources
        self.held_out = [held_out.finish(held_out[step], device) for step in range(recipe.validation_steps)]
        self.folder = RunFolder(recipe, self.accelerator)

    def run(self) -> dict[str, Any]:
        """Train until the last step, the time limit or a signal. Returns what it also leaves as `report.json`."""
        recipe, accelerator = self.recipe, self.accelerator
        report = self.folder.read("report.json") if self.folder.last_step() else None
        report = report or {"method": recipe.method, "before": self._score(self.objective.to(accelerator.device))}
        self.folder.write("report.json", report)
        if recipe.checkpointing:
            apply_activation_checkpointing(self.objective.network, check_fn=lambda module: isinstance(module, Block))
        if recipe.compile:
            inductor.compile_blocks(self.objective.network)
        model, *steppers = accelerator.prepare(self.objective, *optimisers.choose(self.objective.network, recipe))
        step = self._train(model, steppers, self.folder.resume())
        state = accelerator.get_state_dict(model)
        if accelerator.is_main_process:  # a fresh copy has no wrappers and no shards
            result, lora = self._build()
            result.load_state_dict(state)
            report |= {"step": step, "steps": recipe.steps, "after": self._score(result.to(accelerator.device))}
            result.conclude(report["after"])
            report["model"] = str(weights.save_result(result.network, lora, recipe))
            self.folder.write("report.json", report)
        accelerator.end_training()
        return report

    def _build(self) -> tuple[Objective, Any]:
        torch.manual_seed(self.recipe.seed)
        objective = METHODS[self.recipe.method](weights.starting_network(self.recipe), self.recipe)
        return objective, weights.choose_trainable(objective.network, self.recipe)

    def _train(self, model: torch.nn.Module, steppers: list[Optimizer], step: int) -> int:
        recipe, accelerator = self.recipe, self.accelerator
        context = "spawn" if recipe.workers else None  # a forked worker could not ask whether there is a GPU
        loader = DataLoader(
            self.batches,
            None,
            sampler=range(step, recipe.steps),
            num_workers=recipe.workers,
            pin_memory=accelerator.device.type == "cuda",
            multiprocessing_context=context,
            worker_init_fn=_start_worker,
        )
        accelerator.init_trackers("tensorboard")
        with tqdm(
            loader,
            initial=step,
            total=recipe.steps,
            unit="step",
            mininterval=2,
            disable=not accelerator.is_main_process,
        ) as bar:
            for draft in bar:
                stopping.defer()
                terms = self._step(model, steppers, self.batches.finish(draft, accelerator.device), step)
                step += 1
                accelerator.log(terms, step)
                bar.set_postfix(loss=f"{terms['loss']:.3f}", refresh=False)
                late = time.monotonic() - self.began > 60 * (recipe.minutes or math.inf)
                stop = self._means(torch.tensor([float(late or stopping.asked())]))[0] > 0
                if stop or step == recipe.steps or step % recipe.save_every == 0:
                    self.folder.save(step)
                if stop:
                    break
        return step

    def _step(self, model: torch.nn.Module, steppers: list[Optimizer], batch: Batch, step: int) -> dict[str, float]:
        recipe = self.recipe
        first_seed = (recipe.seed << 40) + step * recipe.batch
        terms = model(batch, step, [first_seed + index for index in self.batches.share(len(batch.images))])
        loss = losses.total(terms)
        self.accelerator.backward(loss)
        terms |= {"loss": loss, "gradient": self.accelerator.clip_grad_norm_(model.parameters(), 1.0)}
        for optimiser in steppers:
            optimisers.take_step(optimiser, step, recipe.steps)
        self.objective.after_step()
        means = dict(zip(terms, self._means(torch.stack(list(terms.values()))), strict=True))
        if bad := [name for name, value in means.items() if not math.isfinite(value)]:
            raise OmegaError(
                f"stopped at step {step + 1}: {', '.join(bad)} not finite; the last checkpoint is untouched"
            )
        return means

    def _means(self, values: torch.Tensor) -> list[float]:
        """Over all processes."""
        return self.accelerator.reduce(values.detach().to(self.accelerator.device), "mean").tolist()

    @torch.no_grad()
    def _score(self, objective: Objective) -> dict[str, float]:
        return score(map(objective.held_out, self.held_out))


def _start_worker(_: int) -> None:
    """Ctrl-C and `timeout` signal the whole group, and a worker's death would end the run before it has saved."""
    os.setpgid(0, 0)
    cv2.setNumThreads(1)  # the workers share the cores out among themselves


def _accelerator(recipe: Recipe) -> Accelerator:
    on_gpu = torch.cuda.is_available()
    if recipe.fsdp and not on_gpu:
        raise OmegaError("fsdp needs GPUs")
    plugin = None
    if recipe.fsdp:
        plugin = FullyShardedDataParallelPlugin(
            auto_wrap_policy="transformer_based_wrap", transformer_cls_names_to_wrap=["Block"], use_orig_params=True
        )
    return Accelerator(
        cpu=not on_gpu,
        mixed_precision="no",  # `Objective.run` narrows the network alone
        log_with="tensorboard",
        project_dir=recipe.out,
        fsdp_plugin=plugin,
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
