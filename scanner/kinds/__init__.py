"""The kinds of model. Each brings its engine, its peak calling and its cut-offs."""
