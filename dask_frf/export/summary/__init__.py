"""Build and render the summary that `describe` prints."""
