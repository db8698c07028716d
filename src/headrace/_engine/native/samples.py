"""The types that a chain's records and JSON documents have been seen to have."""

import json
import sys
from collections import Counter
from types import FrameType
from typing import Any

from headrace._engine.core.elements import Batch
from headrace._engine.effects.nodes import classes_within
from headrace._engine.native import types
from headrace._engine.native.compiler.context import JsonSite
from headrace._engine.native.library.objects import ABSENT
from headrace._engine.native.rows import Columns, Rows
from headrace._engine.native.stages.stream import Work
from headrace._engine.native.types import NEVER, NoNativeType, Type
from headrace._engine.operators import loop

_SAMPLES = 256
_JSON_SAMPLES = 2048


class Sample:
    """The type seen in one stream, or in one line's JSON. `version` rises as it gets wider."""

    def __init__(self) -> None:
        self.type_: Type = NEVER
        self.version = self.seen = 0
        self._budget = _SAMPLES
        self._misfits: Counter[str] = Counter()
        self._misfit_classes: set[type] = set()

    @property
    def classes(self) -> set[type]:
        """The classes of the objects in the records, whether or not they have a native type."""
        return self._misfit_classes | types.classes_in(self.type_)

    def is_unchanging(self) -> bool:
        return not self._misfits and types.is_unchanging(self.type_)

    def add(self, *parts: Any) -> None:
        self.seen += 1
        if self._budget > 0:
            self._budget -= 1
            self.widen(parts)

    def widen(self, thing: Any, type_: Type | None = None) -> None:
        try:
            wider = types.join(self.type_, type_ or types.type_of(thing))
        except NoNativeType as error:
            self._misfits[str(error)] += 1
            self._misfit_classes |= classes_within([thing])
        else:
            self.version += wider is not self.type_
            self.type_ = wider

    def assume(self, columns: Columns) -> None:
        """Go by declared types, as if a record had had them."""
        self.widen(None, columns.type_)
        self.seen += 1

    def add_record(self, value: Any, timestamp: Any) -> None:
        hook = sys.getprofile()
        # Under the hook of `JsonSamples`, working out a type would take several times as long.
        is_watched = getattr(hook, "__func__", None) is JsonSamples._hook
        if is_watched:
            sys.setprofile(None)
        self.add(value, timestamp, ABSENT)
        if is_watched:
            sys.setprofile(hook)

    def add_batch(self, batch: Batch, start: int = 0) -> None:
        if isinstance(batch.values, Rows):
            columns = batch.values.columns
            self.widen(
                None,
                (columns._replace(timestamp=types.INT) if batch.timestamps else columns).type_,
            )
            self.seen += len(batch)
            return
        for index in range(start, min(len(batch), start + max(self._budget, 0))):
            timestamp = batch.timestamps[index] if batch.timestamps else None
            self.add(batch.values[index], timestamp, batch.keys[index] if batch.keys else ABSENT)

    def renew(self) -> None:
        self._budget = _SAMPLES

    def columns(self) -> Columns | None:
        """Raises if most records have no type."""
        if self._misfits.total() > min(self.seen, _SAMPLES) / 2:
            raise NoNativeType(self._misfits.most_common(1)[0][0])
        return Columns(*self.type_.items) if isinstance(self.type_, types.Struct) else None


class JsonSamples:
    """What `json.loads` returns, by the line that calls it. A profiler's hook sees that."""

    def __init__(self) -> None:
        self._sites: dict[JsonSite, Sample] = {}
        self.budget = _JSON_SAMPLES

    def renew(self) -> None:
        self.budget = _JSON_SAMPLES

    @property
    def version(self) -> int:
        return sum(sample.version for sample in self._sites.values())

    def types(self) -> dict[JsonSite, Type]:
        return {site: each.type_ for site, each in self._sites.items() if each.type_ is not NEVER}

    def watching(self, work: Work) -> Work:
        self.budget -= 1
        done = object()
        while True:
            outer = sys.getprofile()
            sys.setprofile(outer or self._hook)
            try:
                if next(work, done) is done:
                    return
            finally:
                sys.setprofile(outer)
            yield

    def _hook(self, frame: FrameType, event: str, result: Any) -> None:
        if event == "return" and frame.f_code is json.loads.__code__ and (caller := frame.f_back):
            self.budget -= 1
            if result is not None:  # which it also is when the call raises
                site = caller.f_code.co_filename, caller.f_lineno
                if site[0] == loop.FILE_NAME:  # it is an operator's function itself
                    site = "", 0
                if frame.f_locals["object_hook"]:  # which compiled code applies afterwards
                    result = json.loads(frame.f_locals["s"])
                self._sites.setdefault(site, Sample()).widen(result)
