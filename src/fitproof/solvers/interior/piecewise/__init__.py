"""Programs that are piecewise linear, or that plus a quadratic: solved exactly."""
