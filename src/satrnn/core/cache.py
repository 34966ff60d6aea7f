"""The one way to keep what is derived from a model or from its pass over some data."""

import functools
from collections.abc import Callable
from typing import Any, Protocol


class _Keeper(Protocol):
    @property
    def _cache(self) -> dict[object, Any]: ...


def cached[Owner: _Keeper, Derived](
    derive: Callable[[Owner], Derived],
) -> Callable[[Owner], Derived]:
    """`derive`, computed once for each owner and freed with it."""

    @functools.wraps(derive)
    def get(owner: Owner) -> Derived:
        if (found := owner._cache.get(derive)) is None:
            found = owner._cache.setdefault(derive, derive(owner))
        return found

    return get
