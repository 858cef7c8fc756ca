"""Route per-row arrays (weights, groups, exposure and time) to the estimators that accept them."""

from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

from sklearn.pipeline import Pipeline

from steadynet.model_selection.dataset import Dataset
from steadynet.utils.formatting import join_words


def get_inner_estimator(estimator: Any) -> Any:
    """Return the estimator that the meta-estimator `estimator` wraps, or None."""
    return getattr(estimator, "estimator", getattr(estimator, "regressor", None))


def find_fit_keyword(estimator: Any, name: str) -> str | None:
    """Return the keyword by which `estimator.fit` accepts the parameter `name`, or None."""
    if isinstance(estimator, Pipeline):
        step_name, final_estimator = estimator.steps[-1]
        keyword = find_fit_keyword(final_estimator, name)
        return keyword and f"{step_name}__{keyword}"
    if not hasattr(estimator, "fit"):
        return None
    parameters = signature(estimator.fit).parameters
    if name in parameters:
        return name
    if all(parameter.kind != Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    if name == "groups" and hasattr(estimator, "cv"):
        # A search passes `groups` to its splitter, which warns unless it uses them.
        get_routing = getattr(estimator.cv, "get_metadata_routing", None)
        return name if get_routing and get_routing().consumes("split", [name]) else None
    return find_fit_keyword(get_inner_estimator(estimator), name)


def route_fit_parameters(estimator: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return keyword arguments for `estimator.fit`: the `values` it accepts that are not None."""
    return {
        keyword: value
        for name, value in values.items()
        if value is not None and (keyword := find_fit_keyword(estimator, name))
    }


def describe_weights(dataset: Dataset, estimators: Mapping[str, Any]) -> list[str]:
    """Return sentences on the weights and exposure, naming the `estimators` that ignore weights."""
    messages = []
    if dataset.sample_weight is not None:
        messages.append("Scores are weighted by the sample weights.")
    if dataset.exposure is not None:
        messages.append("Every model's prediction is proportional to the exposure.")
    unweighted_names = [
        name
        for name, estimator in estimators.items()
        if find_fit_keyword(estimator, "sample_weight") is None
    ]
    if messages and unweighted_names:
        messages.append(f"Fitted unweighted, for lack of support: {join_words(unweighted_names)}.")
    return messages


def accepts_exposure(estimator: Any) -> bool:
    """Return whether `estimator` takes `exposure` itself, in `fit` and in `predict`."""
    methods = (estimator.fit, estimator.predict)
    return all("exposure" in signature(method).parameters for method in methods)
