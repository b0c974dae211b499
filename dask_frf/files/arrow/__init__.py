"""Convert and write the Arrow tables that the readers and writers share."""
