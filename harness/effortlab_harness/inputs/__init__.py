"""Users' files, templates and schemas, and the repair of replies."""
