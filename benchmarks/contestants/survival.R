library(survival)

# timefix = FALSE spares it a search for nearly tied times.
cox <- function(inputs, tol) {
  control <- coxph.control(eps = tol, timefix = FALSE)
  fit <- with(inputs, coxph(Surv(time, event) ~ X, control = control, y = FALSE))
  list(coefs = coef(fit), intercepts = 0)
}
