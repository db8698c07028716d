"""Makes `import pyflink` give headrace."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from headrace._engine.core.errors import InvalidJobError


class _Alias:
    """A finder and a loader. Both names lead to one module, so that classes are not doubled."""

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(fullname, loader) if fullname.partition(".")[0] == "pyflink" else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        ours = module.__name__.replace("pyflink", "headrace", 1)
        try:
            sys.modules[module.__name__] = importlib.import_module(ours)
        except ModuleNotFoundError as error:
            if error.name != ours:
                raise
            raise ModuleNotFoundError(
                f"headrace stands in for pyflink here, and has nothing like {module.__name__}",
                name=module.__name__,
            ) from None


_ALIAS = _Alias()


def is_aliased() -> bool:
    return _ALIAS in sys.meta_path


def alias_pyflink() -> None:
    """Make imports of `pyflink` give headrace from now on, even if PyFlink is installed.

    It applies in workers too. Call it before anything imports `pyflink`.
    """
    if is_aliased():
        return
    if "pyflink" in sys.modules:
        raise InvalidJobError("alias_pyflink() must be called before anything imports pyflink")
    sys.meta_path.insert(0, _ALIAS)
