"""The local app and its JSON API. They need the `web` extra."""
