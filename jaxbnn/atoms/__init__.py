"""The model behind the `atoms` prior: ramps, their inner products and the marginal likelihood."""
