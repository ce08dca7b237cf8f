"""Makes tasks for trials out of a project's history."""
