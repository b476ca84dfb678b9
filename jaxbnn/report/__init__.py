"""The HTML report on one fit, and the look that it shares with the sweep's."""
