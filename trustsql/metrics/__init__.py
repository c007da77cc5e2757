"""How good a table of predictions is, given the outcomes beside them."""
