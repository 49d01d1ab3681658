"""Clients that fill the evidence tables from live back ends."""
