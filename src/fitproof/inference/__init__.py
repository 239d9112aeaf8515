"""Standard errors, tests and intervals, on arrays. Nothing here knows a family or a formula."""
