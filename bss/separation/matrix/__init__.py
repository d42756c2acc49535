"""Instantaneous mixes, x(t) = A s(t): PCA whitening into FastICA.

`choice` says whether a recording is one, `subspace` counts its sources and whitens them, `fit`
finds the demixing matrix and `refine` sharpens it.
"""
