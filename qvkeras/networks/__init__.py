"""The Keras model factory: encoders, trunks, heads and the policy model."""
