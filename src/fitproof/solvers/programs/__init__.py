"""Linear and quadratic programs, solved by libraries and finished on their active set."""
