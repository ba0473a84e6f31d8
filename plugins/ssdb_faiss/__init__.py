"""Approximate search for ssdb, through FAISS."""
