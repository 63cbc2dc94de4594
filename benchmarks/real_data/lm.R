# Fits one model for each line of input, which names a folder with a request, and answers in it.
# Numbers travel in binary, since R does not round decimal text correctly.
library(splines)
invisible(Sys.setlocale("LC_COLLATE", "C"))
options(warn = -1)

read_request <- function(path) {
  from <- file(path, "rb")
  on.exit(close(from))
  numbers <- function() readBin(from, "double", readBin(from, "double"))
  texts <- function() readBin(from, "character", readBin(from, "double"))
  model <- texts()
  names <- texts()
  data <- lapply(texts(), function(kind) {
    x <- numbers()
    x[is.nan(x)] <- NA
    switch(kind, number = x, boolean = x == 1, date = .Date(x), time = .POSIXct(x, "UTC"),
           text = texts()[x])
  })
  list(formula = model[1], weights = model[2], untie = nzchar(model[3]),
       data = list2DF(setNames(data, names)))
}

# Ties can put a knot on the boundary, where hatfit drops it and R's columns degenerate.
untied <- function(spline, least_df) function(x, df, knots = NULL, ...) {
  if (is.null(knots)) {
    knots <- quantile(x, seq(0, 1, length.out = df - least_df + 2), na.rm = TRUE)
    knots <- knots[knots > min(knots) & knots < max(knots)]
  }
  spline(x, knots = knots, ...)
}

answer <- function(request) {
  if (request$untie) {
    bs <- untied(splines::bs, 3)
    ns <- untied(splines::ns, 1)
  }
  data <- request$data
  weights <- if (nzchar(request$weights)) as.name(request$weights)
  # In hatfit a zero weight removes the row, so it gives no level and moves no knot.
  if (!is.null(weights)) data <- data[data[[weights]] > 0, ]
  formula <- as.formula(request$formula, environment())
  fit <- eval(bquote(lm(formula, data, weights = .(weights))))
  summary <- summary(fit)
  se <- coef(fit)
  se[!is.na(se)] <- summary$coefficients[, 2]
  rows <- as.numeric(rownames(fit$model))
  w <- if (is.null(fit$weights)) rep(1, length(rows)) else fit$weights
  predicted <- predict(fit, data[head(rownames(fit$model), 20), , drop = FALSE])
  list(names(se), coef(fit), se, summary$r.squared, predicted, rows - 1,
       model.matrix(fit), model.response(fit$model), w)
}

input <- file("stdin", "r")
while (length(folder <- readLines(input, 1))) {
  cat(tryCatch({
    parts <- answer(read_request(file.path(folder, "request")))
    writeBin(parts[[1]], file.path(folder, "names"))
    numbers <- unlist(lapply(parts[-1], function(x) c(length(x), as.double(x))))
    writeBin(numbers, file.path(folder, "numbers"))
    "done"
  }, error = function(e) gsub("\n", " ", conditionMessage(e))), "\n", sep = "")
  flush(stdout())
}
