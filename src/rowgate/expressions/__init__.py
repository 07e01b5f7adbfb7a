"""The expression language: parsing, lock-down, our functions, and what each expression means."""
