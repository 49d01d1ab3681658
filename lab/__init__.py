"""Places to break things on purpose: real servers, a shop, a one-node cluster and a simulator."""
