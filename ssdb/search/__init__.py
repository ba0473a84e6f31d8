"""Nearest-spectrum search under the gain-free Itakura-Saito divergence."""
