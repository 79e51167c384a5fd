"""An op's attributes, decoded when they are asked for: most of those in a file never are."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any


class LazyAttributes(Mapping[str, Any]):
    __slots__ = ("_encoded",)

    def __init__(self) -> None:
        self._encoded: dict[str, Any] | None = None

    @abstractmethod
    def _index(self) -> dict[str, Any]:
        """Each attribute's encoded value, by name."""

    @abstractmethod
    def _decode(self, name: str, encoded: Any) -> Any: ...

    def _by_name(self) -> dict[str, Any]:
        if self._encoded is None:
            self._encoded = self._index()
        return self._encoded

    def __getitem__(self, name: str) -> Any:
        return self._decode(name, self._by_name()[name])

    def get(self, name: str, default: Any = None) -> Any:
        encoded = self._by_name().get(name)
        return default if encoded is None else self._decode(name, encoded)

    def __contains__(self, name: object) -> bool:
        return name in self._by_name()

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name())

    def __len__(self) -> int:
        return len(self._by_name())

    def __repr__(self) -> str:
        return repr(dict(self))
