"""Latent-variable models: arrays in, dataclasses out."""
