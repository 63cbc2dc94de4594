# For each design in a folder, write emmeans' means and pairs, and the tests of type III.
suppressMessages({library(emmeans); library(car)})
options(contrasts = c("contr.sum", "contr.sum"), warn = -1)
emm_options(cov.keep = character(0), msg.interaction = FALSE, msg.nesting = FALSE)
folder <- commandArgs(TRUE)[1]
designs <- read.csv(file.path(folder, "designs.csv"))
for (k in seq_len(nrow(designs))) {
  path <- function(part) file.path(folder, paste0(k - 1, part, ".csv"))
  data <- read.csv(path(""))
  for (name in names(data)) {
    if (is.character(data[[name]])) {
      data[[name]] <- factor(data[[name]], sort(unique(data[[name]]), method = "radix"))
    }
  }
  model <- lm(as.formula(designs$formula[k]), data)
  keep <- function(table, part) write.csv(format(table, digits = 17), path(part), row.names = FALSE)
  means <- emmeans(model, designs$factor[k], nesting = NULL)
  keep(as.data.frame(summary(means))[c(2, 3, 5, 6)], "means")
  compare <- function(contrasts, adjust, part) {
    table <- as.data.frame(summary(contrasts, infer = TRUE, adjust = adjust))
    keep(table[c(2, 3, 5, 6, 8)], part)  # The limits change their names if none is estimable.
  }
  for (adjust in c("tukey", "holm", "bonferroni", "none")) compare(pairs(means), adjust, adjust)
  compare(contrast(means, "trt.vs.ctrl"), "sidak", "control")
  terms <- attr(terms(model), "term.labels")
  # car refuses empty cells. Dropping a term's sum-coded columns tests what can still be tested.
  if (anyNA(coef(model))) {
    keep(drop1(model, terms, test = "F")[terms, c("Df", "F value")], "anova")
  } else {
    keep(Anova(model, type = 3)[terms, c("Df", "F value")], "anova")
  }
}
