"""Separate people talking over each other in a multi-microphone recording."""
