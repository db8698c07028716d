"""From a statement's tree to a plan: resolves names, checks types and adds casts."""
