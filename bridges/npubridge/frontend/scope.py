"""Variables by name, with look-up in enclosing scopes."""

from __future__ import annotations

from typing import Generic, TypeVar

T = TypeVar("T")


class Scope(Generic[T]):
    """Reads fall through to the parent; writes stay here."""

    def __init__(self, variables: dict[str, T] | None = None, parent: Scope[T] | None = None) -> None:
        self.variables = {} if variables is None else variables
        self.parent = parent

    def find(self, name: str) -> T | None:
        scope: Scope[T] | None = self
        while scope is not None:
            if (found := scope.variables.get(name)) is not None:
                return found
            scope = scope.parent
        return None

    def child(self) -> Scope[T]:
        return Scope(parent=self)

    def __contains__(self, name: str) -> bool:
        return self.find(name) is not None

    def __getitem__(self, name: str) -> T:
        if (found := self.find(name)) is None:
            raise KeyError(name)
        return found

    def __setitem__(self, name: str, value: T) -> None:
        self.variables[name] = value
