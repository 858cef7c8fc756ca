"""A tabular summary of the layers of networks."""

from collections.abc import Iterable

import pandas as pd

from steadynet.engine.network import Network

COLUMNS = ("network", "layer", "inputs", "units", "activation", "parameters")


def summarize_networks(
    networks: Iterable[Network], output_activation: str = "identity"
) -> pd.DataFrame:
    """Return one row for each layer of each network. Gates count towards the first layer.

    Examples
    --------
    >>> summarize_networks([Network([3, 2, 1], ["tanh"])])
       network     layer  inputs  units activation  parameters
    0        0  hidden 1       3      2       tanh           8
    1        0    output       2      1   identity           3
    """
    rows = []
    for network_index, network in enumerate(networks):
        for index, activation in enumerate([*network.activations, output_activation]):
            n_inputs, n_units = network.sizes[index : index + 2]
            name = f"hidden {index + 1}" if index < len(network.activations) else "output"
            n_parameters = (n_inputs + 1) * n_units
            if index == 0:
                n_parameters += network.n_gates
            rows.append((network_index, name, n_inputs, n_units, activation, n_parameters))
    return pd.DataFrame(rows, columns=COLUMNS)
