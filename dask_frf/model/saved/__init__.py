"""The saved model, which is public and versioned. `docs/model-format.md` describes it."""
