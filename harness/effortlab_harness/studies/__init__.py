"""What to ask: prompt files and the studies, each as a `effortlab_harness.job.Job`."""
