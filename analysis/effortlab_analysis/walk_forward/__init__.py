"""The analysis of "When Reasoning Fails" (Sodha 2025)."""
