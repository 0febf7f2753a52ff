"""Gaussian mixtures: parameters, starts and expectation-maximisation."""
