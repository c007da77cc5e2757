"""Making, listing, promoting and exporting versions, and the settings that govern them."""
