"""Kaplan-Meier curves, the log-rank test, and what all models of times share."""
