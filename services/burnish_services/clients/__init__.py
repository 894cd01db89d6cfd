"""Client-side helpers that several services, jobs and commands share."""
