"""Problems, the choice of solver, the driver, paths and cross-validation."""
