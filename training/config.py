"""A recipe: everything that decides a training run. It is read from YAML and checked before anything starts."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from omega_core.errors import OmegaError, first_line
from omega_core.io.tables import read_text

RECIPES = Path(__file__).with_name("recipes")


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(Strict):
    path: str = Field(description="a folder, video, bag or archive, or `rendered` for procedural scenes")
    weight: PositiveFloat = 1
    stride: PositiveInt = Field(6, description="the most frames between two of a window")
    topic: str | None = Field(None, description="bags: the image topic")
    depth_topic: str | None = Field(None, description="bags: registered depth images")
    pose_topic: str | None = Field(None, description="bags: the camera's pose")
    textures: str | None = Field(None, description="rendered: an archive of textures")
    device: Literal["auto", "cpu"] = Field("cpu", description="rendered: auto renders on a GPU if Numba finds one")


class Recipe(Strict):
    method: Literal["supervised", "distill", "self-supervised"]
    out: Path = Field(description="the run's folder; running again resumes it")
    data: list[Data] = Field(min_length=1, description="what to train on")
    validation: list[Data] = Field([], description="held-out data, if not that of `data`")
    model: str | None = Field(None, description="weights to start from; by default omega-small, or the teacher")
    preset: str | None = Field(None, description="start from random weights of this size instead")
    sizes: dict[str, Any] = Field({}, description="changes to the preset's configuration")
    teacher: str | None = Field(None, description="distill: the model to learn from")
    causal: bool = Field(False, description="distill: make the student causal as well")
    train: Literal["all", "heads", "lora"] = Field("all", description="which weights may change")
    lora_rank: PositiveInt = Field(8, description="of each LoRA adapter")
    steps: PositiveInt = Field(2000, description="of the whole run")
    minutes: PositiveFloat | None = Field(None, description="save and stop after this long; run again to go on")
    batch: PositiveInt = Field(4, description="windows a step, over all processes")
    images: PositiveInt | None = Field(None, description="the most a step: longer windows come in smaller batches")
    frames: list[PositiveInt] = Field([2, 3, 4, 6], min_length=1, description="window lengths to draw from")
    aspects: list[PositiveFloat] = Field(
        [1.33, 1.33, 1.78], min_length=1, description="widths over heights to draw from"
    )
    learning_rate: PositiveFloat = Field(5e-5, description="at its peak")
    encoder_share: float = Field(0.1, ge=0, description="of the learning rate, for the encoder; 0 freezes it")
    muon: bool = Field(False, description="Muon for the blocks after the encoder, in place of AdamW (PyTorch 2.9)")
    momentum: float = Field(0.999, ge=0, le=1, description="self-supervised: how slowly the teacher follows")
    augment: bool = Field(True, description="vary light, colour, blur and noise")
    precision: Literal["auto", "float32"] = Field("auto", description="auto is bfloat16 where the processor has it")
    checkpointing: bool = Field(False, description="recompute activations, to save memory")
    compile: bool = Field(False, description="compile the blocks, which takes a minute and pays on a GPU")
    fsdp: bool = Field(False, description="shard the model over GPUs")
    workers: int = Field(0, ge=0, description="processes that load data")
    pool: int = Field(0, ge=0, description="keep this many batches in memory and cycle through them")
    save_every: PositiveInt = Field(200, description="steps between checkpoints")
    validation_steps: PositiveInt = Field(8, description="held-out batches in the report")
    int8: bool = Field(False, description="store the result in a quarter of the space")
    seed: int = Field(0, ge=0, description="of everything random")

    @field_validator("data", "validation", mode="before")
    @classmethod
    def _from_paths(cls, entries: Any) -> Any:
        return (
            [{"path": entry} if isinstance(entry, str) else entry for entry in entries]
            if isinstance(entries, list)
            else entries
        )


FREE_ON_RESUME = {"out", "minutes", "checkpointing", "compile", "workers", "save_every", "validation_steps", "int8"}
"""Fields that may change between the stretches of one run."""


def read_recipe(name: str, overrides: dict[str, Any]) -> Recipe:
    """`name` is a YAML file, or one of those in `recipes/`."""
    path = RECIPES / f"{name}.yaml" if (RECIPES / f"{name}.yaml").is_file() else Path(name)
    try:
        return Recipe(**yaml.safe_load(read_text(path)) | overrides)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
        raise OmegaError(f"bad recipe: {'; '.join(faults)}") from error
    except (yaml.YAMLError, TypeError) as error:
        raise OmegaError(f"{path} is not a YAML mapping ({first_line(error)})") from error
