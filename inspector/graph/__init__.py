"""Instructions, debug handles, edge and ATen nodes, module paths and source lines."""
