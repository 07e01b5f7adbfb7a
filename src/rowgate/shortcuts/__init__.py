"""Faster ways to the same answer. Each is optional, and a property test runs with and without every one."""
