"""The cut and the verifier: the only code that reads held-back data, and the only way to Confirmed."""
