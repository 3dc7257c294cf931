"""A tool: its type hints and docstring are what the model is told of it."""

import ast
import operator
from typing import Any

OPERATIONS: dict[type, Any] = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}


def value_of(node: ast.expr) -> int:
    """The model writes the expression, so it is never given to eval."""
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return node.value
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATIONS:
        return int(OPERATIONS[type(node.op)](value_of(node.left), value_of(node.right)))
    raise ValueError("Use only whole numbers, +, - and *.")


def calculate(expression: str) -> int:
    """Works out an expression.

    Args:
        expression: Such as 2 * 3.
    """
    return value_of(ast.parse(expression, mode="eval").body)
