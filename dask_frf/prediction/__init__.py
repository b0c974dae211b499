"""Take a table's rows through a forest, for their predictions, quantiles or leaves."""
