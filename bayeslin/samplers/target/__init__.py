"""The posterior as samplers see it: its density, coordinates, modes and tails."""
