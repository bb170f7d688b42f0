# Usage: Rscript development_score.R COHORT.csv
# Prints each job's least processor time, without start-up or reading, and a number to compare.
suppressMessages(library(rms))
library(survival)
d <- read.csv(commandArgs(TRUE)[1])
d$bmi <- cut(d$bmi, c(-Inf, 20, 25, 30, 35, Inf), right = FALSE)
terms <- c("age", "sbp", "tc_mmol", "hdl_mmol", "diabetes", "smoker", "bmi")
subsets <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), length(terms))))
model <- function(terms) reformulate(c("1", terms), "Surv(time, event)")

report <- function(name, work) {
  seconds <- Inf
  for (run in 1:3) seconds <- min(seconds, sum(system.time(value <- work())[1:2]))
  cat(name, seconds, format(value, digits = 12), "\n")
}

report("coxph", function() {
  min(apply(subsets, 1, function(has) extractAIC(coxph(model(terms[has]), d))[2]))
})

report("coxph.fit", function() {
  x <- model.matrix(reformulate(terms), d)
  y <- Surv(d$time, d$event)
  control <- coxph.control()
  min(apply(subsets[-1, ], 1, function(has) {
    columns <- attr(x, "assign") %in% which(has)
    fit <- coxph.fit(x[, columns, drop = FALSE], y, NULL, NULL, NULL, control, NULL, "efron", NULL,
                     resid = FALSE)
    2 * sum(columns) - 2 * fit$loglik[2]
  }))
})

report("validate", function() {
  set.seed(1)
  fit <- cph(reformulate(terms, "Surv(time, event)"), d, x = TRUE, y = TRUE)
  validate(fit, B = 200)["Dxy", "index.corrected"] / 2 + 0.5
})
