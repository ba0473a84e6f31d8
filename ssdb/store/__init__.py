"""The database on disk: immutable parts, and a manifest that is replaced last."""
