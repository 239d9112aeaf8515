"""Text tables and plots. Nothing here knows a model."""
