"""Read and write local and remote folders, so that stored data is either whole or known to be damaged."""
