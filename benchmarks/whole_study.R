# The analysis of `skfrna run --outcome event --time time --batch run`, with the usual R packages and the same folds.
# ComBat-seq cannot adjust samples that it has not seen, so it runs once, on all of them, and not in each fold.
# romer takes 999 rotations, a tenth of its default, and the ridge penalty is fixed, as skfrna's is.
suppressMessages({
  library(edgeR); library(sva); library(ConsensusClusterPlus); library(WGCNA); library(survival); library(glmnet)
})
counts <- as.matrix(data.table::fread("counts.tsv"), rownames = 1)
clinical <- read.csv("clinical.csv", row.names = 1)[colnames(counts), ]
folds <- read.csv("out/cv_predictions.csv")
fold <- folds$cohort[match(colnames(counts), folds$sample)]

reads <- DGEList(counts)
reads <- calcNormFactors(reads[rowMeans(cpm(reads) >= 1) >= 0.2, ])
variable <- head(order(-apply(cpm(reads, log = TRUE), 1, var)), 5000)
adjusted <- ComBat_seq(reads$counts[variable, ], clinical$run)
logs <- cpm(calcNormFactors(DGEList(adjusted)), log = TRUE)

consensus <- ConsensusClusterPlus(logs - rowMeans(logs), maxK = 10, reps = 100, seed = 1, plot = "pdf")
ambiguous <- sapply(2:10, function(k) mean(abs(consensus[[k]]$consensusMatrix - 0.5) < 0.4))
subtype <- factor(consensus[[which.min(ambiguous) + 1]]$consensusClass)
design <- model.matrix(~ subtype + clinical$run)
markers <- topTable(eBayes(lmFit(voom(reads, design), design)), 2:nlevels(subtype), number = Inf)
outcome <- Surv(clinical$time, clinical$event)
logrank <- survdiff(outcome ~ subtype)

members <- read.csv("sets.csv")
sets <- split(members$gene, members$set)
hallmarks <- sets[startsWith(names(sets), "HALLMARK")]
all_logs <- cpm(reads, log = TRUE)
pathways <- lapply(levels(subtype), function(level) {
  against_rest <- model.matrix(~ clinical$run + (subtype == level))
  romer(all_logs, ids2indices(hallmarks, rownames(all_logs)), against_rest, nrot = 999)
})
scores <- GSVA::gsva(all_logs, hallmarks, method = "ssgsea", verbose = FALSE)
populations <- sets[!names(sets) %in% names(hallmarks)]
cells <- sapply(populations, function(genes) colMeans(all_logs[rownames(all_logs) %in% genes, , drop = FALSE]))

X <- t(logs)
power <- pickSoftThreshold(X, powerVector = 1:20, verbose = 0)$powerEstimate
modules <- blockwiseModules(X, power = if (is.na(power)) 6 else power, minModuleSize = 30)
module_survival <- lapply(modules$MEs, function(meta_gene) coxph(outcome ~ meta_gene))

risk_model <- function(train) {
  y <- Surv(clinical$time[train] + 1e-3, clinical$event[train])  # glmnet refuses a time of zero
  fit <- glmnet(X[train, ], y, "cox", alpha = 0, lambda = 3 * ncol(X) / sum(train))
  predict(fit, X)
}
final <- risk_model(!is.na(fold))
held_out <- sapply(unique(na.omit(fold)), function(name) {
  risk <- risk_model(fold != name & !is.na(fold))
  test <- which(fold == name)
  concordance(outcome[test] ~ risk[test], reverse = TRUE)$concordance
})
write.csv(markers, "markers.csv")
write.csv(held_out, "held_out.csv")
