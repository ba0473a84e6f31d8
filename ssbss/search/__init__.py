"""The default method: Algorithm 1 on centroids, band by band, up a ladder of frame lengths."""
