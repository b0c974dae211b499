"""The door: every kind of input becomes blocks of rows with a schema. Nothing later knows what the user passed."""
