"""What a fit means: effects of variables, marginal means, and tests of restrictions."""
