"""Reading what users write: text files, their code, strict schemas, and things named in a registry."""
