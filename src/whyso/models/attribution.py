"""The options and the result of a Shapley value computation by a model backend."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from whyso.data.arrays import Floats
from whyso.models.outputs import Scale
from whyso.models.sampling import TARGET_ERROR

Method: TypeAlias = Literal["interventional", "path"]
Backend: TypeAlias = Literal["trees", "linear", "additive", "composite", "black box"]


@dataclass(frozen=True)
class AttributionOptions:
    """The arguments of `Explainer.shap` and `Explainer.interactions`."""

    interactions: bool = False  # a value for each pair of features, not for each feature
    scale: Scale = "score"
    method: Method = "interventional"
    exact: bool | None = None  # True requires exact values; False samples; None chooses by cost
    budget: int | None = None
    target_error: float = TARGET_ERROR  # relative; it sets the budget of values through a link

    @property
    def title(self) -> str:
        return "Interactions" if self.interactions else "Shapley values"


@dataclass(frozen=True, eq=False)
class Attribution:
    values: Floats  # outputs × rows × features, and × features again for interactions
    stderr: Floats | None  # the same shape; None if exact
    base: Floats  # outputs
    prediction: Floats  # rows × outputs
    backend: Backend  # "black box" for any model whose values came from predictions alone
    budget: int | None = None  # for values through a link, one that gives the same sample size
    is_slow_to_reweight: bool = False  # other reference weights need a setup that is not cached
