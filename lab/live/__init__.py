"""The live lab: shops of real pods on a real node, broken one way each, with Inquest installed from its chart."""
