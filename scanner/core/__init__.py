"""What every package needs: errors, base codes, paths, the cache, compiling and threads."""
