"""The learned projections of Fisher et al. (2000), and the pictures of their weights."""
