"""Hardware-aware neural architecture search.

Each name is imported when it is first used, so that `import edgenas` is instant.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgenas.api import design, grow, load_module, search, train
    from edgenas.arch.network import BlockBuilder
    from edgenas.data.dataset import save_dataset
    from edgenas.errors import UserError
    from edgenas.report.write import write_report
    from edgenas.runs.budgets import Budgets
    from edgenas.runs.design import Study
    from edgenas.runs.estimate import estimate
    from edgenas.runs.export import export
    from edgenas.runs.grow import GrowthPlan
    from edgenas.runs.profile import profile
    from edgenas.runs.request import Request
    from edgenas.runs.target import DeviceChoice
    from edgenas.runs.validate import validate
    from edgenas.spaces.catalogue import register_space
    from edgenas.spaces.genes import Gene
    from edgenas.spaces.scratch import ScratchSpace

__all__ = [
    "BlockBuilder",
    "Budgets",
    "DeviceChoice",
    "Gene",
    "GrowthPlan",
    "Request",
    "ScratchSpace",
    "Study",
    "UserError",
    "design",
    "estimate",
    "export",
    "grow",
    "load_module",
    "profile",
    "register_space",
    "save_dataset",
    "search",
    "train",
    "validate",
    "write_report",
]

_MODULE_OF = {
    **dict.fromkeys(("design", "grow", "load_module", "search", "train"), "api"),
    **{name: f"runs.{name}" for name in ("estimate", "export", "profile", "validate")},
    "save_dataset": "data.dataset",
    "write_report": "report.write",
    "register_space": "spaces.catalogue",
    "BlockBuilder": "arch.network",
    "Gene": "spaces.genes",
    "ScratchSpace": "spaces.scratch",
    "GrowthPlan": "runs.grow",
    "Study": "runs.design",
    "Budgets": "runs.budgets",
    "DeviceChoice": "runs.target",
    "Request": "runs.request",
    "UserError": "errors",
}


class _Package(ModuleType):
    def __getattr__(self, name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

    def __setattr__(self, name: str, value: object) -> None:
        # Importing the subpackage `search` would put it in the place of the function.
        if not (name in _MODULE_OF and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *__all__]


sys.modules[__name__].__class__ = _Package
