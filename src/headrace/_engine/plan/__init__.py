"""From the graph that a script builds to chains that workers run."""
