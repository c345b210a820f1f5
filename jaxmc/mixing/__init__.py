"""How far a chain is from its stationary law."""
