"""The path under which default Pipelines saved by whyso 0.1.0 name their functions."""

from whyso.evaluation.pipeline_steps import as_days, as_numbers, as_text

__all__ = ["as_days", "as_numbers", "as_text"]
