"""Select the section builder for a result by its type."""

from collections.abc import Callable
from typing import Any

from steadynet.auditing.result import Audit
from steadynet.exceptions import InputError
from steadynet.inspection.reasons import build_explanation, is_contribution_frame
from steadynet.inspection.results import BiasVariance, Drift, Explanation, Sensitivity
from steadynet.model_selection.results import Comparison, Evaluation
from steadynet.report.components import ResultSection
from steadynet.report.sections.audit import build_audit_section
from steadynet.report.sections.bias_variance import build_bias_variance_section
from steadynet.report.sections.comparison import build_comparison_section
from steadynet.report.sections.drift import build_drift_section
from steadynet.report.sections.evaluation import build_evaluation_section
from steadynet.report.sections.explanation import build_explanation_section
from steadynet.report.sections.sensitivity import build_sensitivity_section

_SECTION_BUILDERS: dict[type, Callable[[Any], ResultSection]] = {
    Audit: build_audit_section,
    Evaluation: build_evaluation_section,
    Comparison: build_comparison_section,
    BiasVariance: build_bias_variance_section,
    Sensitivity: build_sensitivity_section,
    Explanation: build_explanation_section,
    Drift: build_drift_section,
}


def convert_to_result(value: Any) -> Any:
    """Return an `Explanation` for the DataFrame of `explain_predictions`, and otherwise `value`."""
    return build_explanation(value) if is_contribution_frame(value) else value


def build_result_section(result: object) -> ResultSection:
    """Return the charts and tables for `result`. Call this within `use_report_style`."""
    result = convert_to_result(result)
    for result_type, build_section in _SECTION_BUILDERS.items():
        if isinstance(result, result_type):
            return build_section(result)
    raise InputError(
        "result must be the return value of audit, evaluate, compare, bias_variance, "
        "sensitivity, explain_rows, explain_predictions or detect_drift; got a "
        f"{type(result).__name__}."
    )
