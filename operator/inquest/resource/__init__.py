"""The `Investigation` resource, as pydantic models from which the CRD is generated."""
