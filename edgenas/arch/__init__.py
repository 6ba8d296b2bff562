"""A network as frozen data: primitive ops, blocks, shapes and costs."""
