"""The parts of random_model.py."""
