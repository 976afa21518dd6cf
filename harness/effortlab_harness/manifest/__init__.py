"""The manifest: one TOML file that describes a run."""
