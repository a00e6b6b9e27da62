"""Training and conversion of the networks that colep certifies."""
