"""Ready-made functions, such as sorting, deduplication, the temporal join and patterns.

They use only the public state and timer interfaces, and they are written in the native subset. The
effect analysis and the compiler read them as they read a job's own code. So each is written once,
and runs on both tiers and on every state backend. Their state holds only built-in types and the
job's records, which keeps their classes out of checkpoints.
"""
