"""The studies, one package each. `manifest.py` lists them."""
