"""`burnish serve`: a run's winner over HTTP."""
