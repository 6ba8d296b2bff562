"""Search spaces: genes in, an architecture out."""
