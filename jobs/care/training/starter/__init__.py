"""Rebuild the starter checkpoint: `python -m care.training.starter PUBLIC_DATA --out FOLDER`."""
