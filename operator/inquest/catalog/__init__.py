"""What Inquest knows by name, as data: metric conventions, exporters' signals and mechanisms."""
