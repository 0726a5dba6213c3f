"""The pairs of factors in a store that share their sites."""
