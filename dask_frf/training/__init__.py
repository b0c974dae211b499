"""table -> survey -> bins -> trunk -> deal -> branches -> forest. `fit.py` has the pipeline on one page."""
