"""Sharing a result among all that need it."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

_Function = TypeVar("_Function", bound=Callable[..., Any])


def once(compute: _Function) -> _Function:
    """Keep each result for as long as the first argument lives, so it must not refer to that."""
    results: WeakKeyDictionary[Any, dict[Hashable, Any]] = WeakKeyDictionary()

    @functools.wraps(compute)
    def shared(owner: Any, *arguments: Hashable) -> Any:
        of_owner = results.setdefault(owner, {})
        if arguments not in of_owner:
            of_owner[arguments] = compute(owner, *arguments)
        return of_owner[arguments]

    return cast(_Function, shared)
