"""What users write: losses, penalties and constraints."""
