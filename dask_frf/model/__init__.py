"""What a trained forest is, in memory and on disk."""
