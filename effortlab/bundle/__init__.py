"""One file from which a referee, with no key, checks a study and rebuilds its report."""

from effortlab.bundle.check import analyze_bundle, verify_bundle
from effortlab.bundle.pack import write_bundle

__all__ = ["analyze_bundle", "verify_bundle", "write_bundle"]
