"""Labels both ventricles and both atria in 2-, 3- and 4-chamber views."""
