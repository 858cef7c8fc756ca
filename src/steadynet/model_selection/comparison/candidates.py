"""The grid of models, outlier rules and treatments that `compare` evaluates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

import steadynet
from steadynet.exceptions import InputError
from steadynet.model_selection.baselines import MODEL_NAMES, get_estimator_name, make_baseline
from steadynet.model_selection.dataset import Dataset, get_estimator_task
from steadynet.model_selection.estimators import CalibratedClassifier
from steadynet.model_selection.fitting import wrap_with_encoder
from steadynet.utils.validation import check_choice, check_integer

DEFAULT_MODELS = ("steady", "network", "linear", "boosting")
DEFAULT_RULES = ("iqr",)
DEFAULT_TREATMENTS = ("none", "clip", "drop")
DEFAULT_REGRESSION_LOSSES = ("squared_error", "huber")
DEFAULT_DEPTH = 2
HIDDEN_LAYER_SIZE = 64
# A Steady model detects outliers itself, and the constant is the reference for all candidates.
UNTREATED_MODELS = ("steady", "constant")


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An estimator that accepts the raw table, and its grid coordinates."""

    estimator: Any
    model_name: str
    rule_name: str | None
    treatment: str


class _Treatment(NamedTuple):
    """An outlier treatment, with the rule (a method name or an estimator) that triggers it."""

    action: str
    rule_name: str | None = None
    rule: Any = None


class _NetworkVariant(NamedTuple):
    """One combination of the MLP options of `compare`. None selects the default."""

    activation: str | None
    depth: Any
    loss: str | None


_NO_TREATMENT = _Treatment("none")


def build_candidates(
    dataset: Dataset,
    *,
    models: Any,
    rules: Any,
    treatments: Any,
    activations: Any,
    depths: Any,
    losses: Any,
    metric: str,
) -> dict[str, Candidate]:
    """Return, by name, every combination of model, rule and treatment, and the constant baseline.

    The keyword parameters are those of `compare`.
    """
    rules = _as_list(rules)
    treatments = _as_list(treatments)
    activations = _as_list(activations)
    depths = _as_list(depths)
    losses = _as_list(losses)
    is_default_grid = models is None and not any([rules, treatments, activations, depths, losses])
    if is_default_grid and not dataset.is_classification:
        losses = DEFAULT_REGRESSION_LOSSES
    if not treatments:
        treatments = DEFAULT_TREATMENTS if is_default_grid or rules else ["none"]
    treatment_grid = _build_treatments(dataset, rules or DEFAULT_RULES, treatments)
    network_variants = [
        _NetworkVariant(*options)
        for options in product(activations or [None], depths or [None], losses or [None])
    ]

    models_by_label = _assign_labels(DEFAULT_MODELS if models is None else models)
    if activations or depths or losses:
        models_by_label.setdefault("network", "network")
    models_by_label.setdefault("constant", "constant")
    if not isinstance(models_by_label["constant"], str):
        raise InputError("The label 'constant' in models is reserved for the baseline. Rename it.")

    candidates = {}
    for label, model in models_by_label.items():
        is_untreated = isinstance(model, str) and model in UNTREATED_MODELS
        model_treatments = [_NO_TREATMENT] if is_untreated else treatment_grid
        estimators = _build_estimators(label, model, dataset, network_variants, metric)
        for (model_name, estimator), treatment in product(estimators.items(), model_treatments):
            suffix = f" + {treatment.action} ({treatment.rule_name})" if treatment.rule_name else ""
            candidates[model_name + suffix] = Candidate(
                estimator=_wrap_with_treatment(estimator, treatment, dataset),
                model_name=model_name,
                rule_name=treatment.rule_name,
                treatment=treatment.action,
            )
    if len(candidates) < 2:
        raise InputError(
            "There is nothing to compare with the constant. Pass at least one model in `models`."
        )
    return candidates


def _as_list(option: Any) -> list[Any]:
    """Convert None, a single value or an iterable to a list. An estimator is a single value."""
    if option is None:
        return []
    if isinstance(option, str) or hasattr(option, "fit") or not isinstance(option, Iterable):
        return [option]
    return list(option)


def _assign_labels(estimators: Any) -> dict[str, Any]:
    """Return `estimators` (names or objects) by unique label; a repeated label gets a number."""
    if isinstance(estimators, Mapping):
        return {str(label): estimator for label, estimator in estimators.items()}
    labeled: dict[str, Any] = {}
    for estimator in _as_list(estimators):
        base_label = estimator if isinstance(estimator, str) else get_estimator_name(estimator)
        label = base_label
        while label in labeled and labeled[label] is not estimator:
            n_existing = sum(existing.startswith(base_label) for existing in labeled)
            label = f"{base_label} {n_existing + 1}"
        labeled[label] = estimator
    return labeled


def _build_estimators(
    label: str, model: Any, dataset: Dataset, network_variants: list[_NetworkVariant], metric: str
) -> dict[str, Any]:
    """Return the estimators of `model` by name: one, or for "network" one for each variant."""
    if not isinstance(model, str):
        if get_estimator_task(model) != dataset.task:
            raise InputError(f"{label} is not for {dataset.task}. Change `models` or `task`.")
        if dataset.is_classification and metric != "error_rate":
            model = _ensure_probabilities(label, model, metric)
        return {label: wrap_with_encoder(model, dataset)}
    check_choice("A model", model, MODEL_NAMES)
    if model != "network":
        return {label: make_baseline(model, dataset)}

    estimators = {}
    for variant in network_variants:
        parameters: dict[str, Any] = {"hidden_layer_sizes": _resolve_layer_sizes(variant.depth)}
        name = label
        if variant.activation is not None:
            parameters["activation"] = variant.activation
            name += f" {variant.activation}"
        if variant.depth is not None:
            name += f" depth {variant.depth}"
        if variant.loss is not None:
            parameters["loss"] = variant.loss
            name += f" {variant.loss}"
        estimators[name] = make_baseline(model, dataset, **parameters)
    return estimators


def _ensure_probabilities(label: str, classifier: Any, metric: str) -> Any:
    """Return `classifier`, with its decision function calibrated if it has no `predict_proba`."""
    if hasattr(classifier, "predict_proba"):
        return classifier
    if hasattr(classifier, "decision_function"):
        return CalibratedClassifier(classifier)
    raise InputError(
        f"{label} has neither predict_proba nor decision_function, so it cannot be scored by "
        f"{metric!r}. Pass metric='error_rate'."
    )


def _resolve_layer_sizes(depth: Any) -> tuple[int, ...]:
    """Return `hidden_layer_sizes` for `depth`: None, a layer count or a sequence of sizes."""
    if depth is None:
        depth = DEFAULT_DEPTH
    if np.ndim(depth) > 0:
        return tuple(depth)
    check_integer("depth", depth, 0)
    return (HIDDEN_LAYER_SIZE,) * depth


def _build_treatments(dataset: Dataset, rules: Any, actions: Any) -> list[_Treatment]:
    """Return each pair of rule and action; only "none" if `dataset` has no numeric column."""
    from steadynet.outliers.rules import METHODS
    from steadynet.outliers.treatment import ACTIONS

    for action in actions:
        check_choice("A treatment", action, ("none", "drop", *ACTIONS))
    for rule in rules:
        if isinstance(rule, str):
            check_choice("A rule", rule, METHODS)
    if not dataset.get_columns(("number",)):
        return [_NO_TREATMENT]
    treatments = [_NO_TREATMENT] if "none" in actions else []
    for rule_name, rule in _assign_labels(rules).items():
        treatments += [
            _Treatment(action, rule_name, rule) for action in actions if action != "none"
        ]
    return treatments


def _wrap_with_treatment(estimator: Any, treatment: _Treatment, dataset: Dataset) -> Any:
    """Return an estimator that applies `treatment` to the numeric columns before `estimator`."""
    if treatment.action == "none":
        return estimator
    columns = getattr(treatment.rule, "columns", None) or dataset.get_columns(("number",))
    if treatment.action == "drop":
        return steadynet.Trimmed(estimator, treatment.rule, columns=columns)
    transformer = steadynet.OutlierTreatment(treatment.rule, treatment.action, columns=columns)
    estimator = wrap_with_encoder(estimator, dataset, expect_missing=treatment.action == "blank")
    return Pipeline([("treat", transformer), ("model", estimator)])
