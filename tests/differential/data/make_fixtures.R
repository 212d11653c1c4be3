# Writes the simulated inputs and limma's answers in this folder: run `Rscript make_fixtures.R` here.
# Made with R 4.2.2, limma 3.54.1 and edgeR 3.40.2.
library(limma)
set.seed(1)
save_table <- function(x, name) write.csv(x, gzfile(paste0(name, ".csv.gz")), row.names = FALSE)

samples <- data.frame(
  tissue = rep(c("normal", "tumour"), 12), grade = sample(rep(c("I", "II", "III"), 8)),
  batch = sample(rep(1:3, c(5, 8, 11))), age = round(rnorm(24, 60, 9)), pair = rep(1:12, each = 2)
)
effect <- function(x, sd) outer(rnorm(300, 0, sd) * (runif(300) < 0.2), x)
level <- rnorm(300, 6, 2) + effect(samples$tissue == "tumour", 1) + effect(samples$grade == "III", 1) +
  effect(samples$age - 60, 0.05) + matrix(rnorm(900, 0, 0.3), 300)[, samples$batch]
counts <- matrix(rnbinom(7200, mu = t(t(2^level) * runif(24, 0.5, 2)), size = rgamma(300, 5, 0.5)), 300)
counts <- counts[rowSums(counts) >= 15, ]
logs <- round(level + rnorm(7200) * sqrt(1 / rchisq(300, 6)), 2)
logs[sample(7200, 500)] <- NA
save_table(samples, "samples")
save_table(t(counts), "counts")
save_table(t(logs), "logs")

cases <- list(
  two = list(~ tissue + factor(batch) + age, 2), three = list(~ grade + factor(batch) + age, 2:3),
  trend = list(~ age + factor(batch), 2), paired = list(~ tissue + factor(pair) + factor(batch), 2)
)
answers <- NULL
for (case in names(cases)) for (scale in c("counts", "logs")) {
  design <- model.matrix(cases[[case]][[1]], samples)
  values <- if (scale == "logs") logs else voom(edgeR::calcNormFactors(edgeR::DGEList(counts)), design)
  table <- topTable(eBayes(lmFit(values, design)), cases[[case]][[2]], number = Inf, sort.by = "none")
  numbers <- cbind(effect = table[[1]], statistic = c(table$t, table$F), pvalue = table$P.Value, qvalue = table$adj.P.Val)
  answers <- rbind(answers, data.frame(case, scale, signif(numbers, 7)))
}
save_table(answers, "limma")

# Eight patients with both tissues, and eight with one.
patient <- c(rep(1:8, each = 2), 9:16)
repeated <- round(level + (matrix(rnorm(4800, 0, 1.2), 300)[, patient] + rnorm(7200)) * sqrt(1 / rchisq(300, 6)), 2)
design <- model.matrix(~ tissue + factor(batch) + age, samples)
correlation <- duplicateCorrelation(repeated, design, block = patient)$consensus.correlation
fit <- eBayes(lmFit(repeated, design, block = patient, correlation = correlation))
save_table(t(repeated), "repeated")
save_table(data.frame(correlation, effect = signif(fit$coefficients[, 2], 7), t = signif(fit$t[, 2], 7)), "limma_repeated")
