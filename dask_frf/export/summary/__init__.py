"""The summary that `describe` prints."""
