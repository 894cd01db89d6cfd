"""ONNX export of the spray estimators. A graph maps float32 rows to one column of values."""

from functools import singledispatch
from typing import Any

import numpy as np
import onnx

from burnish.dtypes import Floats
from burnish.learning.export import export
from burnish.learning.onnx_builder import GraphBuilder
from burnish.spray.elm import Elm
from burnish.spray.gaussian_process import OFFSET, GaussianProcess, LinkedProcess, Prior
from burnish.spray.quadratic import QuadraticSurface


@singledispatch
def value_graph(estimator: Any, rows: Floats) -> bytes:
    """Return the ONNX graph of a fitted `estimator`, verified on `rows` (n_rows, n_inputs).

    For a type that skl2onnx cannot convert, add an exporter with `@value_graph.register`.
    """
    return export(estimator, rows.astype(np.float32))


@value_graph.register
def _build_elm_graph(elm: Elm, rows: Floats) -> bytes:
    graph = GraphBuilder()
    summed = graph.Gemm(graph.rows, elm.layer_[:, :-1].T, elm.layer_[:, -1])
    nodes = graph.Reciprocal(graph.Add(graph.Exp(graph.Neg(summed)), 1.0))
    value = graph.Gemm(nodes, elm.weights_[:, None], [elm.centre_])
    return graph.build_graph(value, rows, elm.predict(rows))


@value_graph.register
def _build_quadratic_graph(surface: QuadraticSurface, rows: Floats) -> bytes:
    graph = GraphBuilder()
    slopes = graph.Gemm(graph.rows, surface.quadratic_, surface.linear_)
    value = graph.Gemm(
        graph.Mul(slopes, graph.rows), np.ones((rows.shape[1], 1)), [surface.intercept_]
    )
    scale = surface.scale
    if scale.logged:
        value = graph.Log(graph.Max(value, surface.minimum))
    value = graph.Div(graph.Sub(value, scale.centre), scale.size)
    return graph.build_graph(value, rows, surface.predict(rows))


@value_graph.register
def _build_process_graph(process: GaussianProcess, rows: Floats) -> bytes:
    graph = GraphBuilder()
    return graph.build_graph(
        _add_mean_nodes(graph, process, graph.rows), rows, process.predict(rows)
    )


@value_graph.register
def _build_linked_graph(linked: LinkedProcess, rows: Floats) -> bytes:
    graph = GraphBuilder()
    lead_feature = graph.Mul(_add_mean_nodes(graph, linked.lead, graph.rows), linked.gain_)
    value = _add_mean_nodes(graph, linked.follower_, graph.Concat(graph.rows, lead_feature, axis=1))
    return graph.build_graph(value, rows, linked.predict(rows))


def build_variance_graph(process: GaussianProcess, rows: Floats) -> bytes:
    """Return the graph of the predictive variance of `process`, verified on `rows`."""
    graph, prior, anchors = GraphBuilder(), process.prior_, process.variance_anchors_
    smooth = _add_matern_nodes(graph, prior, graph.rows, anchors)
    plane = graph.Gemm(graph.rows, prior.trend * anchors.T, [OFFSET])
    cross_covariance = graph.Add(graph.Mul(smooth, prior.surface / 3), plane)
    explained = graph.MatMul(
        graph.Mul(graph.MatMul(cross_covariance, process.explained_), cross_covariance),
        np.ones((len(anchors), 1)),
    )
    trend = np.full((rows.shape[1], 1), prior.trend)
    prior_variance = graph.Gemm(graph.Mul(graph.rows, graph.rows), trend, [OFFSET + prior.surface])
    variance = graph.Add(graph.Abs(graph.Sub(prior_variance, explained)), prior.noise)
    expected = process.predict_variance(rows)
    # On noiseless readings the variance is dominated by rounding error.
    return graph.build_graph(variance, rows, expected, tolerance=1e-3 + 1e-6 / expected.max())


def build_table_graph(table: Floats) -> bytes:
    """Return a graph that maps indices to rows of `table`, to store trials in a model file."""
    graph = GraphBuilder()
    selected_rows = graph.GatherND(table, graph.Cast(graph.rows, to=onnx.TensorProto.INT64))
    return graph.build_graph(selected_rows, np.zeros((1, 1)), table[:1])


def _add_mean_nodes(graph: GraphBuilder, process: GaussianProcess, rows: str) -> str:
    """Add the posterior mean. The constant and linear kernels reduce to one affine map."""
    prior, anchors, weights = process.prior_, process.mean_anchors_, process.weights_[:, None]
    plane = graph.Gemm(rows, prior.trend * anchors.T @ weights, [OFFSET * weights.sum()])
    smooth = _add_matern_nodes(graph, prior, rows, anchors)
    return str(graph.Gemm(smooth, prior.surface / 3 * weights, plane))


def _add_matern_nodes(graph: GraphBuilder, prior: Prior, rows: str, anchors: Floats) -> str:
    """Add (r² + 3r + 3) / exp(r), with few operators because each visits all pairs."""
    inverse_squared_lengths = 5 / prior.lengths**2
    powers = graph.Concat(rows, graph.Mul(rows, rows), axis=1)
    factors = np.hstack(
        [
            -2 * anchors * inverse_squared_lengths,
            np.broadcast_to(inverse_squared_lengths, anchors.shape),
        ]
    )
    distance = graph.Sqrt(
        graph.Abs(graph.Gemm(powers, factors.T, anchors**2 @ inverse_squared_lengths))
    )
    polynomial = graph.Add(graph.Mul(graph.Add(distance, 3.0), distance), 3.0)
    return str(graph.Mul(polynomial, graph.Exp(graph.Neg(distance))))
