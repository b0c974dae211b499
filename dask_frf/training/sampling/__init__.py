"""Choose the rates at which the bootstrap draws rows. `model/sampler.py` does the drawing."""
