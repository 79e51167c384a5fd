"""The walk over a block: each op in turn goes to its converter, and its results into the scope."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct

from npubridge.errors import BridgeError, ModelError, ShapeError, UnsupportedError
from npubridge.frontend import Block, Dialect, OpInfo, Program, Scope
from npubridge.ir import Builder, Origin, Value
from npubridge.lowering.attributes import unread_attributes
from npubridge.lowering.op import Op
from npubridge.lowering.registry import Converter, Registry, Results
from npubridge.progress import track

Step = tuple[OpInfo, Origin]
# What nonsense in an attribute or a constant makes of a converter's or numpy's arithmetic.
_NONSENSE = (ArithmeticError, LookupError, MemoryError, TypeError, ValueError)


class Unavailable(Struct, frozen=True):
    """Stands in the scope for a variable without a value. Without a `reason`, its op is already refused."""

    reason: str = ""


class AlreadyRefusedError(Exception):
    """An op reads the result of one that was refused."""


class Shared(Struct):
    """What the walks over all blocks of one program have in common."""

    program: Program
    registry: Registry
    needed: set[str]  # the variables that something reads
    refusals: dict[Origin, str] = {}
    converted: set[str] = set()
    unread: dict[str, set[str]] = {}


class Walk:
    def __init__(self, shared: Shared, block: Block, scope: Scope[Value | Unavailable], builder: Builder) -> None:
        self.shared = shared
        self.program = shared.program
        self.block = block
        self.scope = scope
        self.builder = builder
        self.tensors: dict[str, Value] = {}  # by stable name
        self._steps: Sequence[Step] = ()
        self._position = 0
        self._is_trial = False

    def value(self, name: str, argument: str) -> Value:
        found = self.scope.find(name)
        if isinstance(found, Value):
            return found
        if found is None:
            late = any(name in info.output_names() for info, _ in self._steps[self._position :])
            cause = "which is computed only later: the ops form a cycle" if late else "which nothing defines"
            raise ModelError(f"its input {argument} is the variable {name!r}, {cause}")
        if found.reason:
            raise UnsupportedError(f"its input {argument} is {found.reason}")
        raise AlreadyRefusedError

    def run(self, steps: Sequence[Step]) -> None:
        """Convert these ops. Unsupported ones are noted in `shared.refusals`; a broken model raises."""
        self._steps = steps
        for self._position, (info, origin) in enumerate(track(steps, "converting")):
            try:
                self._convert(info, origin)
            except (UnsupportedError, AlreadyRefusedError) as refusal:
                if isinstance(refusal, UnsupportedError):
                    self.shared.refusals[origin] = str(refusal)
                self.scope.variables.update(dict.fromkeys(info.output_names(), Unavailable()))
            except BridgeError as error:
                raise type(error)(f"{origin.name}: {error}") from None
            except _NONSENSE as error:
                raise ModelError(f"{origin.name}: its attributes or inputs are not valid ({error!r})") from error

    def _resolve(self, info: OpInfo) -> tuple[Converter, OpInfo, list[str]]:
        """The op's converter, the op under its legacy names, and the variables that it overwrites in place."""
        registry = self.shared.registry
        if self.program.dialect is not Dialect.PIR:
            if info.type in registry.converters:
                return registry.converters[info.type], info, []
        elif signature := registry.signature(info.type):
            overwritten = [] if signature.overwrites is None else info.inputs[str(signature.overwrites)]
            return registry.converters[signature.type], signature.bind(info), overwritten
        raise UnsupportedError("no converter")

    def _convert(self, original: OpInfo, origin: Origin) -> None:
        converter, info, overwritten = self._resolve(original)
        op = Op(info, self)
        self.builder.origins = (origin,)
        results = converter.convert(op, self.builder)
        self._check_defined(info)
        if unread := unread_attributes(op, converter.ignores):
            self.shared.unread.setdefault(info.type, set()).update(unread)
        self.shared.converted.add(info.type)
        self._bind(info, origin, converter, results)
        for name in overwritten:
            self.scope[name] = self.scope[info.output_names()[0]]

    def _check_defined(self, info: OpInfo) -> None:
        """An optional input may name a variable that has no value, but not one that the program lacks."""
        for argument, names in info.inputs.items():
            for name in names:
                if name not in self.scope and not any(name in block.variables for block in self.program.blocks):
                    self.value(name, argument)

    def _bind(self, info: OpInfo, origin: Origin, converter: Converter, results: Results) -> None:
        by_argument = results if isinstance(results, Mapping) else {converter.outputs[0]: results}
        stable = dict(zip(dict.fromkeys(info.output_names()), origin.outputs, strict=True))
        for argument, names in info.outputs.items():
            if (given := by_argument.get(argument)) is None:
                # Training state, such as batch norm's MeanOut, is written back to its input and stays as it was.
                for name in set(names).difference(info.input_names()):
                    self.scope[name] = Unavailable(f"the {argument} of {origin.name}, which is not supported")
                continue
            values = [given] if isinstance(given, Value) else given
            if names and len(names) != len(values):
                raise ModelError(f"its output {argument} has {len(names)} variables for {len(values)} results")
            for name, value in zip(names, values, strict=False):
                self.scope[name] = self.tensors[stable[name]] = value
                if value.name is None and not self._is_trial:
                    value.name = stable[name]

    def accepts(self, result: Value) -> bool:
        """Try the rest of the block with `result` as the current op's."""
        if self._is_trial:
            return True  # one open question at a time: anything else is exponential
        shared = Shared(self.program, self.shared.registry, self.shared.needed)
        trial = Walk(shared, self.block, self.scope.child(), self.builder.child())
        trial._is_trial = True
        original, origin = self._steps[self._position]
        converter, info, _ = self._resolve(original)
        trial._bind(info, origin, converter, result)
        try:
            trial.run(self._steps[self._position + 1 :])
        except ShapeError:
            return False
        return True
