"""The normal form that solvers and the certificate share."""
