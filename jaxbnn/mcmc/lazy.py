"""BlackJAX, imported on first use."""

from types import ModuleType


def blackjax() -> ModuleType:
    """Importing BlackJAX 1.7 initialises JAX, after which CPU devices cannot be added."""
    import blackjax

    return blackjax
