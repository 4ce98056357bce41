"""The scikit-learn face of the package: parameters, validation and fitted attributes."""
