"""Networks, objectives and the compiled trainer."""
