"""What a fit keeps on disk while it runs: its trees, and the checkpoints from which a later fit resumes."""
