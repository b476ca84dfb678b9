"""From data and options to settings, and from those to a posterior."""
