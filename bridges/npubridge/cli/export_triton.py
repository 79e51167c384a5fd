"""Put a bundle into a model repository for NVIDIA Triton's Python backend.

Example: npu-bridge export-triton bundle -o repository
"""

from argparse import ArgumentParser, Namespace

from npubridge.cli import options, text


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a folder that `compile` wrote")
    parser.add_argument(
        "-o", "--output", required=True, metavar="REPOSITORY", help="the folder to write; its other models stay"
    )
    parser.add_argument("--name", help="the model's name on the server (default: the bundle's)")
    options.add_backend_options(parser)


def execute(args: Namespace) -> None:
    from npubridge.serving import export_triton

    text.show([f"Wrote {export_triton(args.bundle, args.output, name=args.name, **options.backend_arguments(args))}"])
