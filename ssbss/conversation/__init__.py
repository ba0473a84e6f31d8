"""The default method in longer recordings, where people mostly speak one at a time."""
