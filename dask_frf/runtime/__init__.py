"""Build tasks, run them on threads or on a cluster, and measure their memory. Nothing here knows of forests."""
