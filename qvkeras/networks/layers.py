"""Walking through a model's layers."""

import keras


def layers_of(layer: keras.Layer) -> list[keras.Layer]:
    """Itself, and those of a user's nested models too."""
    return [layer, *(inner for part in getattr(layer, "layers", []) for inner in layers_of(part))]
