# Invented salmon and kallisto files, and tximport's gene counts for them. Run in this folder: Rscript make_fixtures.R
set.seed(0)
n <- 24
gene <- sort(sample(9, n, replace = TRUE))
map <- data.frame(tx = sprintf("ENST%011d.2", 1:n), gene_id = sprintf("ENSG%011d.5", gene), symbol = paste0("GN", gene))
write_tsv <- function(table, path, header = TRUE) {
  dir.create(dirname(path), recursive = TRUE, showWarnings = FALSE)
  write.table(table, path, sep = "\t", quote = FALSE, row.names = FALSE, col.names = header)
}
samples <- c("T1", "T2", "T3")
bases <- round(runif(n, 400, 4000))
for (name in samples) {
  reads <- round(rexp(n, 1 / 200) * rbinom(n, 1, 0.8), 3)
  # One gene is silent in one sample, and one in all.
  reads[gene == 9 | (gene == 2 & name == "T1")] <- 0
  effective <- round(bases - runif(n, 100, 250), 1)
  tpm <- round(1e6 * reads / effective / sum(reads / effective), 2)
  write_tsv(data.frame(Name = map$tx, Length = bases, EffectiveLength = effective, TPM = tpm, NumReads = reads),
            file.path("salmon", name, "quant.sf"))
  write_tsv(data.frame(target_id = map$tx, length = bases, eff_length = effective, est_counts = reads, tpm = tpm),
            file.path("kallisto", name, "abundance.tsv"))
}
# Two transcripts are in no annotation.
known <- map[-c(3, 17), ]
write_tsv(known, "tx2gene.tsv", header = FALSE)
for (tool in c("salmon", "kallisto")) {
  files <- setNames(file.path(tool, samples, if (tool == "salmon") "quant.sf" else "abundance.tsv"), samples)
  for (counts in c("no", "lengthScaledTPM")) {
    found <- tximport::tximport(files, tool, tx2gene = known[c("tx", "symbol")], countsFromAbundance = counts,
                                dropInfReps = TRUE)
    write.csv(found$counts, paste0("tximport_", tool, "_", counts, ".csv"))
  }
}
