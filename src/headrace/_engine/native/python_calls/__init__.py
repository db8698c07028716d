"""What compiled code does through Python: learning its results, logging it and replaying it.

An *operation* is a call, or reading or setting an attribute or an item, or another step that one
node of a function's syntax tree stands for. Compiled code hands the ones that it does not know to
Python and goes on with the result. That raises two problems, and both are solved by running an
*instrumented* copy of the function in the interpreter (`instrumenting`):

- The compiler needs the type of each result. The instrumented function notes them (`profile`).
- A native call may still take a side exit, and the interpreter then starts it again. Compiled code
  therefore logs each operation with its outcome. The instrumented function takes its outcomes from
  that log until it is used up, so no operation is ever done twice (`replay`).
"""
