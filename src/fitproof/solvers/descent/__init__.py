"""Coordinate and block descent, for penalties that set coefficients to zero."""
