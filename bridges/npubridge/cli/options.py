"""Options that several commands share, and how they become the library's arguments."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

from npubridge.cli.shapes import parse_shapes
from npubridge.errors import UsageError

if TYPE_CHECKING:
    from npubridge.frontend import Model

MODEL_HELP = "a model's folder, program file or .tar"
_SPLIT_OPTIONS = ("partition_config", "min_subgraph_macs", "max_subgraphs")
_PRECISION_OPTIONS = ("precision", "calibration", "mixed_precision_config")


def add_model_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add("--shape", action="append", default=[], metavar="[NAME=]1,3,48,320", help="fix an input's shape; repeatable")
    add(
        "--outputs",
        action="append",
        default=[],
        metavar="NAME[,NAME]",
        help="cut the model at these tensors; `inspect` lists them",
    )
    add("--params", metavar="FILE", help="the weights, if they are not beside the program")
    add("--plugin", action="append", default=[], metavar="FILE.py", help="a file with converters for your own ops")


def add_split_options(parser: ArgumentParser, *, required: bool) -> None:
    add = parser.add_argument_group("the split").add_argument
    add("--target", required=required, metavar="NAME|FILE.toml", help="the device profile; see `npu-bridge targets`")
    add("--partition-config", metavar="FILE", help="ops to force onto the host, one a line, as in Paddle-Lite")
    add(
        "--min-subgraph-macs",
        type=int,
        metavar="N",
        help="leave subgraphs with fewer multiply-accumulates on the host (default: the profile's)",
    )
    add("--max-subgraphs", type=int, metavar="N", help="keep only the N largest NPU subgraphs")


def add_precision_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("precision").add_argument
    add("--precision", choices=("fp32", "fp16", "int8"), help="default: the model's own; fp32 drops its quantisation")
    add("--calibration", metavar="DIR", help="typical inputs for int8, as one .npz or .npy file for each sample")
    add("--mixed-precision-config", metavar="FILE", help="ops to keep in float32, in Paddle-Lite's syntax")


def add_compile_options(parser: ArgumentParser, *, needs_target: bool) -> None:
    parser.add_argument("--opset", type=int, metavar="N", help="ONNX opset (default: the target profile's, else 17)")
    add_split_options(parser, required=needs_target)
    add_precision_options(parser)
    add_model_options(parser)


def add_backend_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--backend-config",
        action="append",
        default=[],
        metavar="[BACKEND,]KEY=VALUE",
        help="a backend setting, such as threads=2 or qnn,version=57; repeatable",
    )


def add_backend_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--backend", default="cpu", help="runs the NPU subgraphs: cpu (the default), qnn, or an ONNX Runtime provider")
    add_backend_config(parser)
    add("--allow-fallback", action="store_true", help="let the CPU run what the backend does not take")


def load_model(args: Namespace) -> Model:
    from npubridge.frontend import load

    return load(args.model, args.params)


def model_arguments(args: Namespace, model: Model) -> dict[str, Any]:
    return {
        "shapes": parse_shapes(args.shape, [declared.name for declared in model.program.inputs]),
        "outputs": [name.strip() for names in args.outputs for name in names.split(",") if name.strip()],
        "plugins": args.plugin,
    }


def split_arguments(args: Namespace) -> dict[str, Any]:
    given = {name: value for name in _SPLIT_OPTIONS if (value := getattr(args, name)) is not None}
    if given and args.target is None:
        raise UsageError(f"--{next(iter(given)).replace('_', '-')} needs --target")
    return given


def precision_arguments(args: Namespace) -> dict[str, Any]:
    return {name: value for name in _PRECISION_OPTIONS if (value := getattr(args, name)) is not None}


def compile_arguments(args: Namespace, model: Model) -> dict[str, Any]:
    return model_arguments(args, model) | split_arguments(args) | precision_arguments(args)


def backend_arguments(args: Namespace) -> dict[str, Any]:
    return {"backend": args.backend, "backend_config": args.backend_config, "allow_fallback": args.allow_fallback}
