"""The tasks of Chen and Wang's study: who is scored, on what inputs, under which contract."""
