"""The dataclasses that a result file can hold, by their tags.

The tags and the field names belong to the file format. A class may move or be renamed freely. A new
field needs a default, and a renamed one needs a new `FORMAT_VERSION` that still reads the old name.
"""

from whyso.audit.finding import Finding
from whyso.audit.parameters import (
    DataValue,
    ErrorText,
    FeatureReference,
    OutputReference,
    OutputValue,
    Phrase,
    Quantity,
    Redacted,
)
from whyso.audit.result import Audit, ThresholdChange
from whyso.data.array_table import DenseTable, SparseTable
from whyso.data.cells import MixedValueColumn
from whyso.data.features import FeatureGroups
from whyso.data.frame_table import FrameTable
from whyso.data.grid import Grid
from whyso.data.table import Column
from whyso.data.validation import FrameRestorer
from whyso.decisions.alternatives.result import Alternatives
from whyso.decisions.group_gap.groups import Rates
from whyso.decisions.group_gap.result import GroupGap
from whyso.decisions.reasons.result import Reasons
from whyso.decisions.reasons.texts import Descriptions
from whyso.decisions.recourse.result import Recourse
from whyso.diagnostics.comparison.result import Comparison
from whyso.diagnostics.proofs.extremes_result import Extreme, LargestChange, PredictionRange
from whyso.diagnostics.proofs.monotonicity_result import ColumnMonotonicity, Monotonicity
from whyso.diagnostics.truth.result import TruthTest
from whyso.experiments.compare import ModelComparison
from whyso.experiments.drift import Drift
from whyso.experiments.study import Study
from whyso.experiments.trials import Trials
from whyso.methods.effects.result import Curve, Curves, Ice, Surface
from whyso.methods.lime.result import Lime
from whyso.methods.lime.tree import LocalTree
from whyso.methods.parts.result import ImageExplanation, TextExplanation
from whyso.methods.permutation.result import PermutationImportance
from whyso.methods.rules.conditions import Condition
from whyso.methods.rules.segments_result import Segments
from whyso.methods.rules.surrogate import Surrogate
from whyso.methods.rules.tree import Node
from whyso.methods.shapley.interactions import Interactions
from whyso.methods.shapley.values import ShapleyValues
from whyso.methods.strength.result import InteractionStrength
from whyso.methods.what_if.result import WhatIf
from whyso.monitoring.disclosure import Disclosure
from whyso.results.importance import Importance
from whyso.validation.performance.result import PerformanceEvaluation
from whyso.validation.performance.segments import WeakSegment

DATACLASSES: dict[str, type] = {
    "alternatives": Alternatives,
    "audit": Audit,
    "column": Column,
    "column_monotonicity": ColumnMonotonicity,
    "comparison": Comparison,
    "condition": Condition,
    "curve": Curve,
    "curves": Curves,
    "data_value": DataValue,
    "dense_table": DenseTable,
    "descriptions": Descriptions,
    "disclosure": Disclosure,
    "drift": Drift,
    "error_text": ErrorText,
    "extreme": Extreme,
    "feature_groups": FeatureGroups,
    "feature_reference": FeatureReference,
    "finding": Finding,
    "frame_restorer": FrameRestorer,
    "frame_table": FrameTable,
    "grid": Grid,
    "group_gap": GroupGap,
    "ice": Ice,
    "image_explanation": ImageExplanation,
    "importance": Importance,
    "interaction_strength": InteractionStrength,
    "interactions": Interactions,
    "largest_change": LargestChange,
    "lime": Lime,
    "local_tree": LocalTree,
    "mixed_value_column": MixedValueColumn,
    "model_comparison": ModelComparison,
    "performance_evaluation": PerformanceEvaluation,
    "monotonicity": Monotonicity,
    "permutation_importance": PermutationImportance,
    "output_reference": OutputReference,
    "output_value": OutputValue,
    "phrase": Phrase,
    "prediction_range": PredictionRange,
    "quantity": Quantity,
    "rates": Rates,
    "reasons": Reasons,
    "recourse": Recourse,
    "redacted": Redacted,
    "rule_node": Node,
    "segments": Segments,
    "shapley_values": ShapleyValues,
    "sparse_table": SparseTable,
    "study": Study,
    "surface": Surface,
    "surrogate": Surrogate,
    "text_explanation": TextExplanation,
    "threshold_change": ThresholdChange,
    "trials": Trials,
    "truth_test": TruthTest,
    "weak_segment": WeakSegment,
    "what_if": WhatIf,
}
