"""Share a loaded model between roles, and keep it from one run to the next. Outside `keeping`, nothing is kept."""

import gc
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakValueDictionary

Model = TypeVar("Model")


@dataclass(frozen=True)
class _Resident:
    settings: object
    model: Any
    tidy: Callable[[Any], None] | None


_residents: dict[str, _Resident] = {}
_wanted: set[str] = set()
_held: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def shared(settings: Hashable, load: Callable[[], Model]) -> Model:
    """Load a model, or return the copy with these settings that another role already holds."""
    model: Model | None = _held.get(settings)
    if model is None:
        model = _held[settings] = load()
    return model


def resident(
    label: str, settings: object, load: Callable[[], Model], tidy: Callable[[Model], None] | None = None
) -> Model:
    """The kept model, if it was loaded with these settings. `tidy` undoes whatever a run did to it."""
    if label in _residents and _residents[label].settings != settings:
        del _residents[label]
        gc.collect()  # two copies may not fit
    model: Model = _residents[label].model if label in _residents else load()
    if label in _wanted:
        _residents[label] = _Resident(settings, model, tidy)
    return model


@contextmanager
def keeping(labels: Collection[str]) -> Iterator[None]:
    """Around one run: afterwards the models with these labels stay loaded, and all others are freed.

    After a failure none stays, since it may be a model that broke.
    """
    _wanted.update(labels)
    try:
        yield
        for label in _residents.keys() - _wanted:
            del _residents[label]
        for kept in _residents.values():
            if kept.tidy:
                kept.tidy(kept.model)
    except BaseException:
        _residents.clear()
        raise
    finally:
        _wanted.clear()
        gc.collect()
