"""What a model has learnt, and which factors bind together."""
