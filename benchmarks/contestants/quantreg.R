library(quantreg)

# Called directly, which spares it a model frame. The seed fixes its random subsample.
# eps is also a floor on the rows' standard errors, so the ladder starts below their size.
lad <- function(inputs, tol) {
  set.seed(0)
  coefs <- rq.fit.pfn(cbind(1, inputs$X), inputs$y, tau = 0.5, eps = tol)$coefficients
  list(coefs = coefs[-1], intercepts = coefs[1])
}
