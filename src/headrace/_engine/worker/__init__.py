"""A worker: the tasks that run one subtask of every chain, and the channels between them."""
