"""Bridges to other libraries, one module each. Importing this package loads none of them."""
