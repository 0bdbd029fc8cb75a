"""Files that run in prime-rl's environment. They and aitai never import each other."""
