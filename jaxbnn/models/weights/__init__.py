"""The paper's priors and the horseshoe, on the weights of a fixed network."""
