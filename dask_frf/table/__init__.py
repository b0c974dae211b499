"""Turn every kind of input into blocks of rows with a schema, so that no later step knows what the user passed.

A *role* is one of the columns that come with X: "y", "sample_weight" or "groups".
"""
