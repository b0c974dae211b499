"""scikit-learn's interface. Workers never import this folder, which keeps scikit-learn out of their memory."""
