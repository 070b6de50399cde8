"""Model directories, and the back ends that score face crops with them."""
