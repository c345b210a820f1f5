"""Kernels: one step of one chain."""
