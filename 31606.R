suppressMessages(library(survival))
d <- read.csv('31606.d', stringsAsFactors = TRUE)
fit <- function(tol) { m <- summary(survfit(Surv(time, status) ~ arm, d))$table; survdiff(Surv(time, status) ~ arm, d)$chisq }
requests <- file("stdin", "r")
while (length(request <- readLines(requests, 1))) {
  count <- 0; spent <- 0; began <- Sys.time()
  while (spent < 0.15) {
    answer <- suppressWarnings(fit(as.numeric(request)))
    count <- count + 1; spent <- as.numeric(Sys.time() - began, units = "secs")
  }
  writeBin(c(spent / count, as.numeric(answer)), commandArgs(TRUE))
  cat("\ndone\n")
}