"""Take rows through a forest, and score what comes out."""
