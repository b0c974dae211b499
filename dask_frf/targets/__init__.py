"""All that depends on what is learnt: classes or quantities."""
