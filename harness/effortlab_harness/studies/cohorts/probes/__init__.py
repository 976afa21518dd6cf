"""Probes of hindsight: asked after a cohort study's own tasks, through the same dispatcher."""
