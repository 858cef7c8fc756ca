import numpy as np
import onnxruntime
from numpy.testing import assert_array_equal

from steadynet.onnx_export.tracing import Graph, GraphOutput


def test_unused_nodes_and_constants_are_removed_inside_and_outside_loops():
    graph = Graph(["y"])
    X = graph.add_input("X", np.float64, "", (2,))
    np.exp(X * 123.0)

    def scale_batch(batch):
        np.log(batch * 456.0)
        return batch * 7.0

    y = graph.map_batches(scale_batch, [X], max_batch_size=2)
    model = graph.build_model({"y": GraphOutput(y, (2,))}, {})

    (loop,) = (node for node in model.graph.node if node.op_type == "Loop")
    op_types = {node.op_type for node in [*model.graph.node, *loop.attribute[0].g.node]}
    assert op_types.isdisjoint({"Exp", "Log"})
    constants = [graph.onnx.numpy_helper.to_array(value) for value in model.graph.initializer]
    assert [constant for constant in constants if constant.dtype == np.float64] == [7.0]
    values = np.arange(10.0).reshape(5, 2)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_array_equal(session.run(None, {"X": values})[0], 7 * values)
