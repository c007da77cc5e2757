"""Questions about a model itself: what it has learned, and which training rows matter."""
