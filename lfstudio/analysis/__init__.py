"""What the labeling functions cover, where they conflict, and why each voted on a text."""
