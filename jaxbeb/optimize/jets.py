"""Forward-mode derivatives of a few lines of scalar arithmetic, on the host.

A model's class table is a few dozen operations. Differentiating it with JAX would compile a program for each
model; carrying the derivatives through it here is as exact and compiles nothing.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbeb.core.arrays import Floats


@dataclass(slots=True)
class Jet:
    """A value with its gradient and, unless that is None, its Hessian."""

    value: float
    gradient: Floats
    hessian: Floats | None

    __array_ufunc__ = None  # NumPy scalars then defer to the operators below

    @staticmethod
    def variables(values: Floats, second_order: bool = False) -> "list[Jet]":
        """The independent variables, at these values."""
        flat = np.zeros((len(values), len(values))) if second_order else None
        return [Jet(float(value), unit, flat) for value, unit in zip(values, np.eye(len(values)), strict=True)]

    def _through(self, value: float, slope: float, bend: float = 0.0) -> "Jet":
        """The chain rule, for a function with this value and these first and second derivatives here."""
        hessian = None if self.hessian is None else slope * self.hessian + bend * np.outer(self.gradient, self.gradient)
        return Jet(value, slope * self.gradient, hessian)

    def __add__(self, other: "Jet | float") -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.gradient, self.hessian)
        hessian = None if self.hessian is None or other.hessian is None else self.hessian + other.hessian
        return Jet(self.value + other.value, self.gradient + other.gradient, hessian)

    def __mul__(self, other: "Jet | float") -> "Jet":
        if not isinstance(other, Jet):
            return self._through(self.value * other, other)
        product = self._through(self.value * other.value, other.value) + other._through(0.0, self.value)
        if product.hessian is not None:
            cross = np.outer(self.gradient, other.gradient)
            product.hessian = product.hessian + cross + cross.T
        return product

    def __pow__(self, power: "Jet | float") -> "Jet":
        x = self.value
        if isinstance(power, Jet):
            return (power * self._through(math.log(x), 1 / x, -1 / x**2))._exp()
        slope = power * x ** (power - 1) if power else 0.0
        return self._through(x**power, slope, power * (power - 1) * x ** (power - 2) if power not in (0, 1) else 0.0)

    def __rpow__(self, base: float) -> "Jet":
        return (self * math.log(base))._exp()

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __sub__(self, other: "Jet | float") -> "Jet":
        return self + -other

    def __rsub__(self, other: float) -> "Jet":
        return -self + other

    def __truediv__(self, other: "Jet | float") -> "Jet":
        return self * other**-1.0

    def __rtruediv__(self, other: float) -> "Jet":
        return self**-1.0 * other

    __radd__ = __add__
    __rmul__ = __mul__

    def _exp(self) -> "Jet":
        power = math.exp(self.value)
        return self._through(power, power, power)

    def expm1(self) -> "Jet":
        power = math.exp(self.value)
        return self._through(math.expm1(self.value), power, power)


def value_of(number: Any) -> float:
    return number.value if isinstance(number, Jet) else float(number)


def compose(inputs: list[Any], values: Floats, jacobian: Floats, hessians: Floats) -> list[Any]:
    """The outputs of a function whose derivatives in `inputs` (Jets or constants) are known."""
    live = [index for index, number in enumerate(inputs) if isinstance(number, Jet)]
    if not live:
        return list(values)
    jacobian, hessians = jacobian[:, live], hessians[:, live][:, :, live]
    inner = np.array([inputs[index].gradient for index in live])
    outer: Any = [None] * len(values)
    if inputs[live[0]].hessian is not None:
        outer = inner.T @ hessians @ inner + np.tensordot(jacobian, [inputs[index].hessian for index in live], 1)
    return [Jet(*parts) for parts in zip(values.tolist(), jacobian @ inner, outer, strict=True)]


def values_and_jacobian(numbers: list[Any], n_variables: int) -> tuple[Floats, Floats]:
    """[numbers] and [numbers, variables], from Jets and constants."""
    flat = np.zeros(n_variables)
    jacobian = np.array([number.gradient if isinstance(number, Jet) else flat for number in numbers])
    return np.array([value_of(number) for number in numbers]), jacobian


def weighted_hessian(numbers: list[Any], weights: Floats, n_variables: int) -> Floats:
    """The Hessian of the weighted sum of Jets and constants."""
    total = np.zeros((n_variables, n_variables))
    for number, weight in zip(numbers, weights, strict=True):
        if isinstance(number, Jet):
            total += weight * number.hessian
    return total
