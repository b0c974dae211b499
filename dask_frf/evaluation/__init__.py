"""Score a forest on rows whose targets are known, held out or out of bag."""
