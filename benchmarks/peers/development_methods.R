# Usage: Rscript development_methods.R COHORT.csv
# The cohort has numeric predictors, `event` and `fold`. Prints each method's processor time and
# mean AUC over the folds. Each uses its quickest interface: no formula for glm and gbm, and
# mgcv's discretised fit for large data.
suppressMessages({library(mgcv); library(gbm)})
d <- data.table::fread(commandArgs(TRUE)[1], data.table = FALSE)
predictors <- setdiff(names(d), c("event", "fold"))
x <- as.matrix(d[predictors])
smooth <- sapply(d[predictors], function(column) length(unique(column)) >= 10)
additive <- reformulate(ifelse(smooth, sprintf("s(%s, bs = 'cr', k = 8)", predictors), predictors), "event")

methods <- list(
  logistic = function(out) {
    fit <- glm.fit(cbind(1, x[!out, ]), d$event[!out], family = binomial())
    cbind(1, x[out, ]) %*% fit$coefficients
  },
  gam = function(out) predict(bam(additive, binomial(), d[!out, ], discrete = TRUE), d[out, ]),
  boosting = function(out) {
    fit <- gbm.fit(x[!out, ], d$event[!out], distribution = "bernoulli", n.trees = 500,
                   interaction.depth = 2, shrinkage = 0.1, keep.data = FALSE, verbose = FALSE)
    predict(fit, d[out, predictors], n.trees = 500)
  }
)

auc <- function(score, event) {
  (mean(rank(score)[event == 1]) - (sum(event) + 1) / 2) / sum(event == 0)
}

set.seed(1)
for (name in names(methods)) {
  seconds <- system.time(areas <- sapply(sort(unique(d$fold)), function(fold) {
    out <- d$fold == fold
    auc(methods[[name]](out), d$event[out])
  }))
  cat(name, sum(seconds[1:2]), mean(areas), "\n")
}
