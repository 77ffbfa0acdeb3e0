"""Direct solvers for Gaussian noise, which all start from the rows' R factor."""
