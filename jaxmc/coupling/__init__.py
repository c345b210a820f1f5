"""Couplings of laws and of chains."""
