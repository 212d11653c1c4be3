# Simulates the inputs in this folder and writes R's answers to them. Run it here: Rscript make_fixtures.R
# The committed files come from R 4.2.2, WGCNA 1.72-1 and dynamicTreeCut 1.63-1.
suppressMessages(library(WGCNA))
set.seed(1)

tables <- list()
add <- function(name, ...) tables[[name]] <<- rbind(tables[[name]], data.frame(..., check.names = FALSE))

# Five programs, the first two close enough to merge, and 40 genes of noise.
program <- rep(c(1:5, 0), c(45, 35, 32, 26, 22, 40))
loading <- runif(200, 0.7, 2) * sample(c(1, -1), 200, TRUE, c(0.85, 0.15))
simulate <- function(n, strength) {
  activity <- matrix(rnorm(n * 5), n)
  activity[, 2] <- 0.85 * activity[, 1] + 0.53 * activity[, 2]
  signal <- cbind(0, t(t(activity) * strength))[, program + 1]
  X <- round(t(t(signal) * loading + runif(200, 4, 9)) + 0.7 * rt(n * 200, 6), 2)
  `colnames<-`(X, sprintf("g%03d", 1:200))
}
complete <- simulate(36, rep(1, 5))
second <- simulate(30, c(1, 1, 0.3, 0, 1))
gaps <- complete
gaps[sample(length(gaps), 150)] <- NA
gaps[3, sample(200, 90)] <- NA
gaps[, 199] <- 5                            # constant
gaps[, 200] <- rep(c(1, 2, 4), c(30, 3, 3)) # varies, but its MAD is zero
add("complete", complete); add("second", second); add("gaps", gaps)

for (input in c("complete", "gaps")) for (correlation in c("pearson", "bicor")) {
  for (network in c("unsigned", "signed", "signed hybrid")) {
    X <- get(input)
    case <- paste(input, correlation, network, sep = "/")
    f <- if (correlation == "pearson") "cor" else "bicor"
    fit <- pickSoftThreshold(X, powerVector = 1:20, networkType = network, corFnc = f)$fitIndices
    reached <- fit$Power[-sign(fit$slope) * fit$SFT.R.sq >= 0.7][1]
    power <- if (!is.na(reached)) reached else if (network == "signed") 14 else 7
    A <- adjacency(X, power = power, type = network, corFnc = f)
    TOM <- TOMsimilarity(A, verbose = 0)
    tree <- fastcluster::hclust(as.dist(1 - TOM), "average")
    cut <- cutreeDynamic(tree, distM = 1 - TOM, deepSplit = 2, pamRespectsDendro = FALSE, minClusterSize = 12)
    merged <- mergeCloseModules(X, cut, cutHeight = 0.25, verbose = 0)$colors
    add("scale_free", case, chosen = power, signif(fit[-1], 7))
    add("genes", case, cut = unname(cut), merged = unname(merged), height = signif(c(tree$height, NA), 8),
        adjacency = signif(A[, 50], 6), overlap_50 = signif(TOM[, 50], 6), overlap_200 = signif(TOM[, 200], 6))
  }
}

for (input in c("complete", "gaps")) {
  X <- get(input)
  result <- moduleEigengenes(X, program, excludeGrey = TRUE)
  add("eigengenes", case = input, signif(result$eigengenes, 7))
  add("kme", case = input, round(signedKME(X, result$eigengenes), 6))
}

preserved <- modulePreservation(list(a = list(data = complete), b = list(data = second)), list(a = program),
                                nPermutations = 200, savePermutedStatistics = FALSE, verbose = 0)$preservation
add("preservation", signif(cbind(preserved$observed[[1]][[2]], preserved$Z[[1]][[2]][2:4])[as.character(1:5), ], 7))

# The tree cut alone, on the distances between heavy-tailed clusters of points.
for (case in 1:4) {
  points <- round(matrix(rnorm(40, sd = case), 10)[sample(10, 150, TRUE, runif(10)^2), ] + rt(600, 4), 5)
  distance <- unname(as.matrix(dist(points)))
  apart <- if (case %% 2) distance / max(distance) else 1 - 1 / (1 + distance^2)
  tree <- hclust(as.dist(apart), "average")
  cuts <- list()
  for (split in 0:4) for (size in c(3, 10, 21)) for (pam in 0:1) {
    cuts[[paste(split, size, pam, sep = "/")]] <- unname(cutreeDynamic(
      tree, distM = apart, deepSplit = split, minClusterSize = size, pamStage = pam == 1, pamRespectsDendro = FALSE))
  }
  add("tree_cuts", case, `colnames<-`(points, paste0("x", 1:4)), cuts)
}

for (name in names(tables)) write.csv(tables[[name]], gzfile(paste0(name, ".csv.gz")), row.names = FALSE)
