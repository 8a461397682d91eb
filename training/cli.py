"""`omega train`."""

import argparse
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import get_origin

import yaml

from omega_core.settings import DEFAULT_MODEL
from training import weights
from training.adapters.text import head
from training.config import RECIPES, Recipe, read_recipe
from training.labelling import LABELS_FILE
from training.trainer import Trainer

ADAPTERS = {
    "policy": ("training.adapters.policy.train", "clone behaviour from registers and actions"),
    "text": ("training.adapters.text.train", "align the text head with a sentence encoder"),
    "sky": ("training.sky.train", "train the sky head on a model's frozen encoder"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="WHAT")
    for path in sorted(RECIPES.glob("*.yaml")):
        about = re.split(r"\.\s", path.read_text().removeprefix("# "))[0]
        _add_recipe(commands.add_parser(path.stem, help=about[0].lower() + about[1:])).set_defaults(recipe=path.stem)
    _add_recipe(commands.add_parser("recipe", help="run a YAML file of your own")).add_argument(
        "recipe", metavar="FILE"
    )
    merge = commands.add_parser("merge", help="apply saved LoRA adapters, or a text head, to their model")
    merge.add_argument("adapter", type=Path)
    merge.add_argument("--model", help=f"by default {DEFAULT_MODEL}, or the one that a text head names")
    merge.add_argument("--out", type=Path, required=True, metavar="FILE.safetensors")
    merge.set_defaults(action=_merge)
    for name, (module_name, about) in ADAPTERS.items():
        module, own = import_module(module_name), commands.add_parser(name, help=about)
        module.add_arguments(own)
        own.set_defaults(action=module.run)


def run(args: argparse.Namespace) -> None:
    args.action(args)


def _merge(args: argparse.Namespace) -> None:
    if args.adapter.is_file():
        head.merge(args.adapter, args.model, args.out)
    else:
        weights.merge(args.model or DEFAULT_MODEL, args.adapter, args.out)


def _add_recipe(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    """A flag for each field, which overrides the YAML."""
    for name, field in Recipe.model_fields.items():
        options: dict = {"nargs": "+"} if get_origin(field.annotation) is list else {}
        options |= {"action": argparse.BooleanOptionalAction} if field.annotation is bool else {"type": _value}
        if name != "method":
            parser.add_argument(
                "--" + name.replace("_", "-"), default=argparse.SUPPRESS, help=field.description, **options
            )
    parser.set_defaults(action=_train)
    return parser


def _value(text: str) -> object:
    return yaml.safe_load(text) if text.startswith("{") else text


def _train(args: argparse.Namespace) -> None:
    recipe = read_recipe(
        args.recipe, {name: value for name, value in vars(args).items() if name in Recipe.model_fields}
    )
    report = Trainer(recipe).run()
    if "after" not in report or "model" not in report:
        return
    against = {"supervised": "the labels", "distill": "the teacher", "self-supervised": "itself, under augmentation"}
    print(f"held out, against {against[report['method']]}:")
    for name, before in report["before"].items():
        print(f"  {name:10} {before:8.3f} -> {report['after'][name]:8.3f}")
    judges = (Path(data.path).expanduser() / LABELS_FILE for data in recipe.validation or recipe.data)
    if report["method"] == "supervised" and any(path.exists() for path in judges):
        print("these labels are a model's own, from `omega label`: the scores show agreement with them, not accuracy")
    print(f"step {report['step']} of {report['steps']}: {report['model']}")
    if report["step"] < report["steps"]:
        print("run the same command again to go on", file=sys.stderr)
