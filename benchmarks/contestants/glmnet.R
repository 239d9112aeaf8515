library(glmnet)
glmnet.control(fdev = 0, devmax = 1)  # never end a path early

path <- function(inputs, tol, family) {
  fit <- glmnet(inputs$X, inputs$y, family, lambda = inputs$alphas, standardize = FALSE, thresh = tol)
  list(coefs = fit$beta, intercepts = fit$a0)
}

lasso_path <- function(inputs, tol) path(inputs, tol, "gaussian")

logistic_path <- function(inputs, tol) path(inputs, tol, "binomial")
