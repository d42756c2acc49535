"""One matrix: PCA whitening into FastICA."""
