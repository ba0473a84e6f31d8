"""The steps of a stream, which has only the past to listen to."""
