write_model <- function(fit, file, horizons = NULL) {
  cox <- inherits(fit, "coxph")
  if (inherits(fit, "rms") || !inherits(fit, c("coxph", "glm")) || cox && is.null(fit$y))
    stop("refit with glm, or with coxph and y = TRUE")
  if (cox && attr(fit$y, "type") != "right") stop("delayed entry and multi-state fits are refused")
  if (!cox && fit$family$link != "logit") stop("only the logit link is supported")
  if (length(c(attr(terms(fit), "offset"), fit$call$offset)) || !all(unlist(fit$contrasts) == "contr.treatment"))
    stop("refit without offsets, ordered factors or other contrasts")
  kinds <- attr(terms(fit), "dataClasses")[rownames(attr(terms(fit), "factors"))[-1]]
  words <- inputs <- list()
  for (v in names(kinds)) {
    name <- sub("^(as.)?factor\\((.*)\\)$", "\\2", v)
    levels <- fit$xlevels[[v]]
    if (kinds[[v]] %in% c("numeric", "logical")) {
      plain <- sprintf("(%s)", gsub("\\b(I|p(m..))\\(", "\\2(", v))
      words <- c(words, setNames(c(plain, plain, sprintf("(1 - %s)", plain)), paste0(v, c("", "TRUE", "FALSE"))))
    } else if (length(levels) && name == make.names(name)) {
      words <- c(words, setNames(sprintf('(%s == "%s")', name, levels), paste0(v, levels)))
      inputs[[name]] <- list(levels = levels)
    } else stop("make ", v, " into plain columns, and refit")
  }
  b <- coef(fit)
  if (anyDuplicated(names(words))) stop("two columns or levels have one name: rename one, and refit")
  terms <- list()
  for (j in which(!is.na(b) & names(b) != "(Intercept)")) {
    parts <- words[strsplit(names(b)[j], ":")[[1]]]
    if (any(lengths(parts) != 1)) stop("make ", names(b)[j], " into a plain column, and refit")
    terms[[paste(parts, collapse = " * ")]] <- list(coefficient = b[[j]], mean = if (cox) fit$means[[j]] else 0)
  }
  model <- list(format = 1, form = if (cox) "cox" else "logistic", terms = terms)
  if (length(inputs)) model$inputs <- inputs
  if (cox) {
    curve <- summary(suppressWarnings(survival::survfit(fit)), times = horizons)
    model$baseline_survival <- as.list(setNames(curve$surv, curve$time))
  } else model$intercept <- sum(b[names(b) == "(Intercept)"])
  jsonlite::write_json(model, file, auto_unbox = TRUE, digits = NA, pretty = TRUE)
}
