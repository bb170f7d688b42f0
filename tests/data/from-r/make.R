# In this folder: Rscript make.R. It writes the model files, R's risks, and what was refused.
library(survival)
source("write.R")
d <- read.csv("../../../scenarios/data/gbsg.csv")
d$size <- factor(d$size, c("20-50", "<=20", ">50"))
rest <- "I((age - 50) / 10) + I(age^2) + size * log(nodes) + pmin(pgr, 100) + factor(meno) +
  (pgr > 20) + hormon * grade3"
cox <- coxph(as.formula(paste("Surv(time, event) ~", rest)), d)
logistic <- glm(as.formula(paste("event ~", rest)), binomial, d)
write_model(cox, "cox.yaml", horizons = c(2.5, 5))
write_model(logistic, "logistic.yaml")

new <- d[seq(1, nrow(d), 20), ]
risks <- 1 - t(summary(survfit(cox, new), times = c(2.5, 5))$surv)
found <- data.frame(id = new$id, cox_2.5 = risks[, 1], cox_5 = risks[, 2])
write.csv(cbind(found, logistic = predict(logistic, new, "response")), "risks.csv", row.names = FALSE)

refused <- list(
  entry = coxph(Surv(age, age + time, event) ~ nodes, d),
  strata = coxph(Surv(time, event) ~ nodes + strata(meno), d),
  offset = coxph(Surv(time, event) ~ nodes + offset(age / 100), d),
  polynomial = coxph(Surv(time, event) ~ poly(age, 2), d),
  scaled = coxph(Surv(time, event) ~ scale(age), d),
  ordered = glm(event ~ ordered(size), binomial, d),
  clash = glm(event ~ g0 + g, binomial, transform(d, g0 = age, g = factor(meno))),
  weibull = survreg(Surv(time, event) ~ age, d),
  probit = glm(event ~ age, binomial("probit"), d)
)
causes <- sapply(refused, function(fit) tryCatch(write_model(fit, tempfile(), 5), error = conditionMessage))
write.csv(data.frame(fit = names(causes), cause = causes), "refused.csv", row.names = FALSE)
