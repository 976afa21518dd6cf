"""Turns a cohort study's tables into its report: one assembler, the wording and the figures."""
