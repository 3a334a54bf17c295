"""Finding methods, teleprompters and metrics by name. A user's own are found the same way as the built-in ones."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from burnish.runtime.errors import InputError

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Things of one `kind` by name, the built-in ones first."""

    def __init__(self, kind: str, built_in: Mapping[str, T]) -> None:
        self.kind, self.built_in, self._entries = kind, tuple(built_in), dict(built_in)

    def add(self, name: str, entry: T) -> None:
        """A user's entry replaces an earlier one of its name, as when its file is edited and loaded again."""
        if name in self.built_in:
            raise InputError(f'There is a built-in {self.kind} called "{name}". Give yours another name.')
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise InputError(f'A {self.kind} cannot be called "{name}". Use small letters, digits and _.')
        self._entries[name] = entry

    def known(self, name: str) -> str:
        """`name`, if it is registered. For pydantic's validators."""
        if name not in self:
            raise ValueError(f'has "{name}". Choose from: {", ".join(self)}')
        return name

    def __getitem__(self, name: str) -> T:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
