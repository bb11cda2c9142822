"""The user's model behind one interface, as a tree ensemble, a linear model or a black box."""
