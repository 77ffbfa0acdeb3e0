"""The methods that every fit has, by their job. `results.fit.Fit` joins them."""
