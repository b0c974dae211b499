"""Where tasks run, how much memory they have, and where their files go. Nothing here knows of forests."""
