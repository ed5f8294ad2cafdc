"""Repairs the dump that the runtime corrupts when it logs a dtype that its tracer cannot describe.

Those are float16, bfloat16, float8, the complex types, uint32 and uint64. The tensors' bytes do reach the
debug buffer, in a fixed order. The events that survive in the dump say which instructions ran, the program
says what each of them logs, and the outputs, which are logged twice, confirm that the two add up.
"""
