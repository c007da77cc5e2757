"""Side-by-side timings. Run them with `make bench`; docs/speed.md has the method."""
