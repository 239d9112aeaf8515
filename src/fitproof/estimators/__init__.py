"""Estimators with scikit-learn's names, parameters and scaling."""

from fitproof.estimators.linear_regression import LinearRegression

__all__ = ["LinearRegression"]
