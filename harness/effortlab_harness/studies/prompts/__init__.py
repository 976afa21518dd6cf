"""A file of prompts as a job."""
