"""Read Weka's ARFF files."""
