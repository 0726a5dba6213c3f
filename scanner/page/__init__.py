"""The page of `view`: its server, its answers, and the scripts that draw it."""
