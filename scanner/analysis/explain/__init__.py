"""The page that says what a model has learnt, and why it scores a site."""
