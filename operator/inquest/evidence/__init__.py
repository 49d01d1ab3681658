"""The five tables that sources fill and analysis reads, and the recordings that store them."""
