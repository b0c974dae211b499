"""What keeps a stored object readable in later releases: the version of the format, and the migrations."""
