"""Pull out the voice that goes with a part of the picture."""
