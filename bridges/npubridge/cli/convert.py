"""Convert a Paddle model to one ONNX file.

Example: npu-bridge convert MODEL -o model.onnx
"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from npubridge.cli import options, text
from npubridge.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", nargs="?", help=options.MODEL_HELP)
    parser.add_argument(
        "-o", "--output", "--save_file", "-s", required=True, metavar="FILE.onnx", help="the file to write"
    )
    parser.add_argument(
        "--opset",
        "--opset_version",
        "-ov",
        type=int,
        default=17,
        metavar="N",
        help="ONNX opset, 11 to 21 (default: 17)",
    )
    options.add_precision_options(parser)
    options.add_model_options(parser)
    add = parser.add_argument_group("as in Paddle2ONNX").add_argument
    add("--model_dir", "-m", metavar="FOLDER", help="in place of MODEL")
    add("--model_filename", "-mf", metavar="FILE", help="the program, in that folder")
    add("--params_filename", "-pf", metavar="FILE", help="the weights, in that folder")
    checker = "write the file only if ONNX's checker passes it"
    add("--enable_onnx_checker", type=_boolean, nargs="?", const=True, metavar="True|False", help=checker)


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false", "1", "0"):
        raise ArgumentTypeError(f"{text!r} is neither True nor False")
    return text.lower() in ("true", "1")


def execute(args: Namespace) -> None:
    from npubridge import convert

    if (args.model is None) == (args.model_dir is None):
        raise UsageError("name the model once: as MODEL, or with --model_dir")
    folder = Path(args.model or args.model_dir)
    args.model = folder / (args.model_filename or "")
    args.params = folder / args.params_filename if args.params_filename else args.params
    model = options.load_model(args)
    arguments = options.model_arguments(args, model) | options.precision_arguments(args)
    report = convert(model, args.output, opset=args.opset, check=bool(args.enable_onnx_checker), **arguments)
    if args.precision in ("fp16", "int8"):
        text.show(text.describe_precision(report))
