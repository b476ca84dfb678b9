"""A dense network plus corners, behind shared input gates."""
