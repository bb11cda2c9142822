"""Where a formula's terms are monotone or polynomial in one column, read from their expressions.

An expression that is not listed here has no known shape, so nothing is proved through it.
"""

import ast
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyso.data.arrays import Floats
from whyso.models.adapters.column_lineage import ColumnLineage, Pieces
from whyso.models.adapters.introspection import get_package
from whyso.models.adapters.statsmodels.terms import Term, parse_factor

# Increasing functions, with the argument below which each has no value.
_INCREASING_FUNCTIONS = {
    **dict.fromkeys((np.arcsinh, np.arctan, np.cbrt, np.exp, np.expm1, np.tanh)),
    **dict.fromkeys((np.log, np.log10, np.log2, np.sqrt), 0.0),
    np.log1p: -1.0,
}


class Shape(NamedTuple):
    """What is known of a function of one column, between each two of its `knots`."""

    knots: tuple[float, ...] = ()
    degree: int | None = None  # if it is a polynomial, an upper bound
    direction: float | None = None  # if it is monotone: 1, -1, or 0 for a constant
    line: tuple[float, float] | None = None  # slope and intercept, if it is one straight line

    def locate_value(self, value: float) -> tuple[float, ...]:
        """Return the knots at which a straight line reaches `value`."""
        if self.line is None:
            raise UnknownShapeError
        slope, intercept = self.line
        return ((value - intercept) / slope,) if slope else ()

    @property
    def constant(self) -> float:
        if self.line is None or self.line[0]:
            raise UnknownShapeError
        return self.line[1]


class UnknownShapeError(Exception):
    """An expression has a part whose shape is not known."""


def _create_line(slope: float, intercept: float) -> Shape:
    return Shape((), int(slope != 0), float(np.sign(slope)), (slope, intercept))


def _scale_shape(shape: Shape, factor: float) -> Shape:
    if shape.line is not None:
        return _create_line(factor * shape.line[0], factor * shape.line[1])
    return shape._replace(direction=shape.direction and shape.direction * float(np.sign(factor)))


def _add_shapes(shapes: Sequence[Shape]) -> Shape:
    if all(shape.line for shape in shapes):
        return _create_line(*np.sum([shape.line for shape in shapes if shape.line], axis=0))
    degrees = [shape.degree for shape in shapes if shape.degree is not None]
    directions = {shape.direction for shape in shapes if shape.direction != 0} or {0.0}
    return Shape(
        tuple(knot for shape in shapes for knot in shape.knots),
        max(degrees) if len(degrees) == len(shapes) else None,
        directions.pop() if len(directions) == 1 else None,
    )


def _multiply_shapes(shapes: Sequence[Shape]) -> Shape:
    if len(shapes) == 1:
        return shapes[0]
    for factor, other in (shapes, shapes[::-1]) if len(shapes) == 2 else ():
        if factor.line is not None and not factor.line[0]:
            return _scale_shape(other, factor.constant)
    degrees = [shape.degree for shape in shapes if shape.degree is not None]
    if len(degrees) < len(shapes):
        raise UnknownShapeError
    knots = tuple(knot for shape in shapes for knot in shape.knots)
    return Shape(knots, sum(degrees), None if any(degrees) else 0.0)


def _raise_shape(base: Shape, exponent: float) -> Shape:
    if exponent >= 1 and float(exponent).is_integer() and base.degree is not None:
        return _multiply_shapes([base] * int(exponent))
    if float(exponent).is_integer() or base.direction is None:
        raise UnknownShapeError
    return Shape(base.locate_value(0), None, base.direction * float(np.sign(exponent)))


class _ExpressionReader:
    """Reads expressions of the column `name`, whose other names are in `namespace`."""

    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        self._name, self._namespace = name, namespace

    def read_shape(self, node: ast.expr) -> Shape:
        match node:
            case ast.Name(id=self._name) | ast.Call(ast.Name("Q"), [ast.Constant(self._name)]):
                return _create_line(1.0, 0.0)
            case ast.Constant(value=int() | float() as number):
                return _create_line(0.0, number)
            case ast.UnaryOp(ast.USub(), operand):
                return _scale_shape(self.read_shape(operand), -1)
            case ast.BinOp(left, operator, right):
                return self._read_operation(self.read_shape(left), operator, self.read_shape(right))
            case ast.Compare(
                left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq()], [right]
            ):
                return Shape(self._locate_exactly(left, [right]), 0, 0.0)
            case ast.Call():
                return self._read_call(node)
        raise UnknownShapeError

    def _read_operation(self, left: Shape, operator: ast.operator, right: Shape) -> Shape:
        match operator:
            case ast.Add():
                return _add_shapes([left, right])
            case ast.Sub():
                return _add_shapes([left, _scale_shape(right, -1)])
            case ast.Mult():
                return _multiply_shapes([left, right])
            case ast.Div() if right.constant:
                return _scale_shape(left, 1 / right.constant)
            case ast.Pow():
                return _raise_shape(left, right.constant)
        raise UnknownShapeError

    def _locate_exactly(self, column: ast.expr, values: Sequence[ast.expr]) -> tuple[float, ...]:
        """Return the knots of jumps, which must be on the column's own scale to be exact."""
        if self.read_shape(column).line != (1.0, 0.0):
            raise UnknownShapeError
        return tuple(self.read_shape(value).constant for value in values)

    def _resolve_name(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            return getattr(self._resolve_name(node.value), node.attr, None)
        return self._namespace.get(node.id) if isinstance(node, ast.Name) else None

    def _read_call(self, node: ast.Call) -> Shape:
        function, arguments = self._resolve_name(node.func), node.args
        if not arguments:
            raise UnknownShapeError
        if function is pd.cut and len(arguments) > 1 and isinstance(arguments[1], ast.List):
            return Shape(self._locate_exactly(arguments[0], arguments[1].elts), 0, 0.0)
        inner, name = self.read_shape(arguments[0]), _get_builtin_name(function)
        if name in ("I", "identity", "C"):
            return inner
        if name in ("Center", "Standardize") and inner.degree is not None:
            return inner._replace(line=None)
        if name in ("BS", "CR") and inner.line == (1.0, 0.0):
            return Shape(tuple(function._all_knots.tolist()), getattr(function, "_degree", 3))
        if node.keywords:
            raise UnknownShapeError
        if function is np.power and len(arguments) == 2:
            return _raise_shape(inner, self.read_shape(arguments[1]).constant)
        if any(function is limiter for limiter in (np.clip, np.maximum, np.minimum)):
            ends = [argument for argument in arguments[1:] if ast.unparse(argument) != "None"]
            limits = [self.read_shape(end).constant for end in ends]
            if inner.line is None and inner.direction is not None:
                return Shape(inner.knots, None, inner.direction)
            knots = tuple(knot for limit in limits for knot in inner.locate_value(limit))
            return Shape(knots, 1, inner.direction)
        if isinstance(function, np.ufunc) and function in _INCREASING_FUNCTIONS:
            # Where the argument is no straight line, a search finds the end of the domain.
            limit = _INCREASING_FUNCTIONS[function]
            knots = inner.knots if limit is None or not inner.line else inner.locate_value(limit)
            return Shape(knots, None, inner.direction)
        raise UnknownShapeError


def _get_builtin_name(function: Any) -> str | None:
    """Return the name of a formula library's own function, or of its fitted transform's class."""
    definition = function if hasattr(function, "__name__") else type(function)
    package = str(getattr(definition, "__module__", "")).partition(".")[0]
    return str(definition.__name__) if package in ("patsy", "formulaic") else None


def _read_factor(spec: Any, factor: Any, name: str, columns: Sequence[str]) -> Shape:
    """Return the shape of each design column of a factor, which reads the column `name`."""
    if get_package(type(spec)) == "patsy":
        info = spec.factor_infos[factor]
        # The code calls each fitted transform, such as a spline, as `NAME.transform(...)`.
        code, levels = info.state["eval_code"].replace("__.transform(", "__("), info.categories
        scopes = [info.state["transforms"], info.state["eval_env"].namespace]
    else:
        from formulaic.transforms import TRANSFORMS  # type: ignore[import-untyped]

        code, scopes = factor.expr, [TRANSFORMS]
        kind, state = spec.encoder_state.get(code, (None, {}))
        levels = state["categories"] if kind and kind.value == "categorical" else None
    namespace = ChainMap(dict.fromkeys(columns), *scopes)
    shape = _ExpressionReader(name, namespace).read_shape(parse_factor(code, columns))
    if levels is None or shape.degree == 0:
        return shape
    if shape.line != (1.0, 0.0):
        raise UnknownShapeError
    return Shape(tuple(levels), 0, 0.0)


def trace_block_shape(
    spec: Any, terms: Sequence[Term], slopes: Floats, columns: Sequence[str], lineage: ColumnLineage
) -> ColumnLineage:
    """Return the `lineage` of the sum of `terms` of one column, with what is known of its shape.

    `slopes` has a coefficient for each column of the design matrix.
    """
    shapes = []
    try:
        for term in terms:
            (name,) = term.sources
            shape = _multiply_shapes(
                [_read_factor(spec, f, name, columns) for f in term.key.factors]
            )
            if len(term.indices) == 1:
                shapes.append(_scale_shape(shape, slopes[term.indices[0]]))
            else:
                shapes.append(Shape(shape.knots, shape.degree, 0.0 if shape.degree == 0 else None))
    except UnknownShapeError:
        return lineage
    total = _add_shapes(shapes)
    return lineage._replace(
        breakpoints=None if total.direction is None else total.knots,
        pieces=None if total.degree is None else Pieces(total.knots, total.degree),
    )
