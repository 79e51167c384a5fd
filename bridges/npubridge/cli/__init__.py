"""Arguments in, text out."""

import argparse
import sys

import npubridge


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["convert"])
    parser.add_argument("model")
    parser.add_argument("-o")
    parser.add_argument("--opset", type=int, default=17)
    args = parser.parse_args()
    try:
        npubridge.convert(args.model, args.o, opset=args.opset)
    except npubridge.BridgeError as error:
        print(error, file=sys.stderr)
        return 1
    return 0
