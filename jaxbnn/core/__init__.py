"""Networks, data, passes over rows, and the protocols that join the other packages."""
