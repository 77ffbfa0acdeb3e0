"""Independence Metropolis: its proposals, and its estimates from few rows."""
