"""Summarize the table, choose its bins, and bin it. These are the only passes over the user's data."""
