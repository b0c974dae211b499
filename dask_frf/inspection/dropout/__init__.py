"""Dropout importance compares the trees that grew with a feature and those that grew without it."""
